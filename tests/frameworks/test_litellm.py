"""The calls that LiteLLM makes from Rust."""

import pytest
from support import Provider, python
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped, flat

from frameworks.checks import assert_metered_and_unchanged
from frameworks.cloud_provider import add_cloud_routes
from frameworks.environments import python_with

pytestmark = [pytest.mark.matrix, pytest.mark.timeout(900)]

BEDROCK_CLAUDE = "bedrock/global.anthropic.claude-sonnet-4-5-20250929-v1:0"
WHOLE_THEN_STREAMED = """
    import asyncio, litellm

    async def main(model, api_base=None):
        messages = [{"role": "user", "content": "Hello"}]
        request = dict(model=model, api_base=api_base, max_tokens=1000, messages=messages)
        print(await litellm.anthropic.messages.acreate(**request))
        stream = await litellm.anthropic.messages.acreate(**request, stream=True)
        print(b"".join([chunk async for chunk in stream]))

    asyncio.run(main(*sys.argv[1:]))
"""


def native_messages(*arguments):
    return python(WHOLE_THEN_STREAMED, *arguments, interpreter=python_with("litellm"))


@pytest.mark.parametrize("options", ["", "--no-gateway"])
def test_native_messages_are_counted_once(guard, provider, options):
    result = guard.run(f"--strict {options}", native_messages("anthropic/claude-sonnet-5-6"))
    assert_finished(result)
    assert_report_equals_bill(result, provider)
    assert len(provider.calls) == 2


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-5-6", BEDROCK_CLAUDE])
def test_native_messages_go_to_an_explicit_api_base(guard, provider, model):
    with Provider() as chosen:
        add_cloud_routes(chosen)
        assert_metered_and_unchanged(guard, chosen, native_messages(model, chosen.url))
    assert not provider.calls


def test_native_ocr_is_refused_under_a_cap(guard, provider):
    source = """
        import litellm
        print(litellm.token_counter(model="gpt-4o", text="Counting is local."), flush=True)
        page = {"type": "image_url", "image_url": "data:image/png;base64,AAAA"}
        litellm.ocr("mistral/mistral-ocr-latest", page, "dummy-key", sys.argv[1])
    """
    result = guard.run("", python(source, provider.url, interpreter=python_with("litellm")))
    assert_stopped(result, "unmonitored", 121)
    assert int(result.stdout) > 0
    assert "LiteLLM's native ocr" in flat(result.stderr)
