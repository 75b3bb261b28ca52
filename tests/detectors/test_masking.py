import pytest

from agentguard.masking import mask, mask_command


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("OPENAI_API_KEY=abc123 python", "OPENAI_API_KEY=*** python"),
        ('{"password": "two words", "user": "a"}', '{"password": "***", "user": "a"}'),
        ("{'accessToken': 'abc'}", "{'accessToken': '***'}"),
        (r'"{\"secret\": \"a b\"}"', r'"{\"secret\": \"***\"}"'),
        ("redis://:p@ss@localhost:6379/0", "redis://:***@localhost:6379/0"),
        ("https://example.com/v1?key=abc&alt=sse", "https://example.com/v1?key=***&alt=sse"),
        ('curl -H "Authorization: Basic dXNlcg==" x', 'curl -H "Authorization: ***" x'),
        (f"/agentguard/{'a1' * 16}/openai/6874/v1", "/agentguard/***/v1"),
        ("curl -u me:secret x", "curl -u me:*** x"),
        ("tool --token abc --verbose", "tool --token *** --verbose"),
        ("use sk-ant-api03-" + "x" * 20, "use sk-***"),
        ("AIza" + "x" * 35, "AIza***"),
        ("it is " + "aB3" * 14, "it is ***"),
        ("-----BEGIN PRIVATE KEY-----\nMIIE", "-----BEGIN PRIVATE KEY-----***"),
    ],
)
def test_secrets_are_hidden(text, masked):
    assert mask(text) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "--max-tokens 500 max_tokens=5 tokenizer=fast",
        "task-with-a-rather-long-name monkey=1 bypass=yes",
        "https://example.com:8080/a@b",
        "commit " + "a1" * 20,
        "Check the agent's API key, and what that key may use.",
    ],
)
def test_other_text_is_kept(text):
    assert mask(text) == text


def test_a_command_line():
    command = ["python", "-u", "a.py", "--api-key", "a b", "--password=c d", "--max-tokens", "5"]
    assert mask_command(command)[3:] == ["--api-key", "***", "--password=***", "--max-tokens", "5"]
    assert mask_command(command)[:3] == command[:3]
