"""A long, fast stream takes a shorter path through the shim, under the same rules."""

from support import Answer, python
from support.checks import assert_finished, assert_report_equals_bill, assert_stopped

TEXT = "".join(f"{number:04} " for number in range(1500))
READS_A_STREAM = """
    import json, httpx2, plain
    text, ending = "", "complete"
    try:
        for line in plain.open_stream(cap=None).iter_lines():
            if line.startswith("data: {"):
                text += json.loads(line[6:])["choices"][0]["delta"].get("content") or ""
    except httpx2.HTTPError:
        ending = "broken"
    plain.say(ending, text)
"""


def test_every_chunk_arrives_in_order_and_our_usage_chunk_does_not(guard, provider):
    provider.script = lambda call: Answer(TEXT, chunks=1500)
    result = guard.run("", python(READS_A_STREAM))
    assert_finished(result)
    assert result.stdout == f"complete {TEXT}\n"
    assert_report_equals_bill(result, provider)


def test_one_that_is_left_at_its_finish_reason_still_has_its_usage_read(guard, provider):
    provider.script = lambda call: Answer(TEXT, chunks=50)
    source = """
        import openai
        messages = [{"role": "user", "content": "Count."}]
        with openai.OpenAI().chat.completions.create(
            model="gpt-6.2-sol", messages=messages, stream=True
        ) as stream:
            next(chunk for chunk in stream if chunk.choices[0].finish_reason)
    """
    assert_report_equals_bill(guard.run("", python(source)), provider)


def test_one_that_hits_our_cap_never_ends_for_the_agent(guard, provider):
    provider.script = lambda call: Answer(TEXT, chunks=1500, output_tokens=100_000)
    result = guard.run("--max-cost 0.5", python(READS_A_STREAM))
    assert_stopped(result, "cost", 123)
    assert result.stdout == ""
    assert_report_equals_bill(result, provider)


def test_a_broken_connection_is_the_agents_error_and_our_estimate(guard, provider):
    def hang_up(sent):
        if sent == 500:
            raise ConnectionAbortedError

    provider.script = lambda call: Answer(TEXT, chunks=1500, after_event=hang_up)
    result = guard.run("", python(READS_A_STREAM))
    ending, _, text = result.stdout.rstrip("\n").partition(" ")
    assert ending == "broken"
    assert len(text) > 2000 and TEXT.startswith(text)
    assert [call["estimated"] for call in result.report["calls"]] == [True]
