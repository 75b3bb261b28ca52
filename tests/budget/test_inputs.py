"""The input bound is never under what the provider counts, and after one call is close to it."""

import base64
import json
import random
import tracemalloc
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wire.exchanges import CHAT, GEMINI, MESSAGES, OPENAI, RESPONSES, ask

from agentguard.budget import inputs
from agentguard.budget.inputs import UNKNOWN_STATE_TOKENS, InputMemory
from agentguard.wire.attachments import IMAGE_TOKENS, PAGE_TOKENS
from agentguard.wire.model import Reply, Usage

WORDS = [f"w{n}" for n in range(100, 400)]


def prose(words, seed, line_end=".\n"):
    """Each word is one token, and about five bytes."""
    chosen = random.Random(seed).choices(WORDS, k=words)
    return line_end.join(" ".join(chosen[at : at + 12]) for at in range(0, words, 12))


def chat(*texts, model="m"):
    return ask(CHAT, {"model": model, "messages": [{"role": "user", "content": t} for t in texts]})


def tokens_in(*texts):
    return sum(len(text.split()) + 4 for text in texts)


def told(memory, request, tokens, reply_id=None, **usage):
    memory.learn(request, Reply(reply_id, usage=Usage(tokens, **usage), complete=True))
    return memory


def slack(memory, *texts):
    """Makes the call, and gives how far its bound was above the truth."""
    request, tokens = chat(*texts), tokens_in(*texts)
    bound = memory.bound(request)
    told(memory, request, tokens)
    assert bound >= tokens
    return bound - tokens


def test_a_growing_history_pays_by_the_byte_only_for_its_last_turn():
    memory, history = InputMemory(), []
    for turn in range(40):
        history.append(prose(200, turn))
        assert slack(memory, *history) < (1_100 if turn else 1_700)


def test_what_is_written_to_a_stored_conversation_counts_in_its_next_response():
    memory, text = InputMemory(), prose(2_000, 0)
    response = ask(RESPONSES, {"model": "m", "conversation": "conv_1", "input": "Go on."})
    assert memory.bound(response) > UNKNOWN_STATE_TOKENS
    memory.add_to("conv_1", ask(f"{OPENAI}/conversations", {}))
    assert memory.bound(response) < 1_000
    items = {"items": [{"role": "user", "content": text}]}
    memory.add_to("conv_1", ask(f"{OPENAI}/conversations/conv_1/items", items))
    assert len(text) < memory.bound(response) < len(text) + 1_200
    memory.add_to("conv_1", response, written=5_000)  # its usage never came
    assert memory.bound(response) > len(text) + 5_000


def test_identical_turns_count_each_time():
    memory, turn = InputMemory(), prose(200, 0)
    assert max(slack(memory, *[turn] * 3 * n) for n in range(1, 10)) < 4_000


@pytest.mark.parametrize("line_end", [".\n", ". "])
def test_a_large_prompt_is_known_again_inside_a_new_message(line_end):
    memory, document = InputMemory(), prose(50_000, 0, line_end)
    slack(memory, f"Question 1.\n{document}\nAnswer 1.")
    assert slack(memory, f"Another question, number 2.\n{document}\nAnswer 2.") < 10_000


def test_a_trimmed_history_is_bounded_by_the_call_before():
    memory, turns = InputMemory(), [prose(200, n) for n in range(60)]
    slack(memory, "system", *turns[:40])
    assert max(slack(memory, "system", *turns[n : n + 40]) for n in range(1, 20)) < 1_400


def test_interleaved_conversations_keep_their_own_counts():
    memory, system = InputMemory(), prose(500, "system")
    histories = [[system, prose(3_000, f"task {n}")] for n in range(100)]
    for history in histories:
        slack(memory, *history)
    for turn in range(3):
        for number, history in enumerate(histories):
            history += [prose(20, f"{number} {turn}"), "continue"]
            assert slack(memory, *history) < 400


def test_cache_markers_may_move():
    def marked(turns):
        last = {"type": "text", "text": turns[-1], "cache_control": {"type": "ephemeral"}}
        messages = [{"role": "user", "content": text} for text in (*turns[:-1], [last])]
        return ask(MESSAGES, {"model": "m", "messages": messages})

    turns = [prose(20_000, 1), prose(20_000, 2)]
    memory = told(InputMemory(), marked(turns), 40_000)
    assert 40_000 < memory.bound(marked([*turns, "Thanks"])) < 40_300


def test_one_model_says_nothing_about_another():
    text = prose(5_000, 0)
    memory = told(InputMemory(), chat(text), 5_000)
    assert memory.bound(chat(text, model="other")) > len(text)


def test_a_reply_that_broke_off_teaches_nothing():
    memory, request = InputMemory(), chat(prose(5_000, 0))
    memory.learn(request, Reply(usage=Usage(10)))
    assert memory.bound(request) == InputMemory().bound(request)


@pytest.mark.parametrize("ascii_only", [True, False])
def test_text_counts_by_its_own_bytes_and_not_by_its_escapes(ascii_only):
    text = "漢字" * 5_000
    for body in ({"input": text}, {"input": [{"role": "user", "content": text}]}):
        request = ask(RESPONSES, json.dumps(body, ensure_ascii=ascii_only).encode())
        assert 30_000 < InputMemory().bound(request) < 31_000


def test_a_field_that_we_do_not_know_counts_by_its_bytes():
    assert InputMemory().bound(ask(CHAT, {"documents": ["x" * 50_000]})) > 50_000


def test_a_previous_response_counts_at_its_input_and_output():
    def turn(previous):
        body = {"instructions": prose(9_000, 0), "input": "More", "previous_response_id": previous}
        return ask(RESPONSES, body)

    memory = told(InputMemory(), turn(None), 9_000, "resp_1", output_tokens=2_000)
    assert 11_000 < memory.bound(turn("resp_1")) < 11_200
    told(memory, turn("resp_1"), 11_005, "resp_2", output_tokens=2_000)
    assert 13_005 < memory.bound(turn("resp_2")) < 13_200
    assert 11_000 < memory.bound(turn("resp_1")) < 11_200
    assert memory.bound(turn("resp_unseen")) > UNKNOWN_STATE_TOKENS


def test_a_stored_conversation_grows_with_each_reply():
    request = ask(RESPONSES, {"input": "More", "conversation": "conv_1"})
    memory = told(InputMemory(), request, 500, "resp_1", output_tokens=300)
    assert 800 < memory.bound(request) < 900


@pytest.mark.parametrize("cached", [4_000, 900_000])
def test_cached_content_counts_generously_until_its_size_is_known(cached):
    def question(text, name="cachedContents/a"):
        body = {"cachedContent": name, "contents": [{"parts": [{"text": text}]}]}
        return ask(f"{GEMINI}:generateContent", body)

    memory = InputMemory()
    assert memory.bound(question("One")) > 100_000
    told(memory, question("One"), cached)
    assert cached < memory.bound(question("Two")) < cached + 200
    assert memory.bound(question("Two", None)) < 1_000


def attached(media_type, content):
    part = {"inlineData": {"mimeType": media_type, "data": base64.b64encode(content).decode()}}
    return InputMemory().bound(ask(f"{GEMINI}:generateContent", {"contents": [{"parts": [part]}]}))


def test_an_image_counts_the_same_whatever_its_size():
    assert attached("image/png", bytes(10)) == attached("image/png", bytes(3_000_000))
    assert IMAGE_TOKENS < attached("image/png", bytes(10)) < IMAGE_TOKENS + 1_000


def test_documents_and_recordings_count_by_their_length():
    pdf = b"%PDF-1.4 /Type /Pages " + b"<< /Type /Page >>" * 30 + bytes(2_000_000)
    assert attached("application/pdf", pdf) // PAGE_TOKENS == 30
    ten_minutes_of_speech = bytes(600 * 2_000)
    assert 600 * 32 < attached("audio/ogg", ten_minutes_of_speech) < 50_000


def test_pages_are_counted_in_a_compressed_pdf():
    objects = zlib.compress(b"<</Type/Page/Parent 1 0 R>>" * 12)
    pdf = b"%%PDF-1.5 <</Type/ObjStm/Filter/FlateDecode>>\nstream\n%b\nendstream" % objects
    assert attached("application/pdf", pdf + bytes(2_000_000)) // PAGE_TOKENS == 12


def test_tokenized_input_counts_one_for_each_token():
    request = ask(f"{OPENAI}/embeddings", {"input": [[54_321] * 500] * 20})
    assert 10_000 <= InputMemory().bound(request) < 10_100


def test_input_that_a_host_adds_unseen_is_allowed_for_from_then_on():
    first = prose(300, 0)
    memory = told(InputMemory(), chat(first), 8_000 + tokens_in(first))
    assert 8_000 + tokens_in("Hi") <= memory.bound(chat("Hi")) < 9_000
    assert memory.bound(chat("Hi", model="other")) < 1_000


def test_a_search_that_brought_in_much_does_not_raise_later_bounds():
    search = ask(RESPONSES, {"input": "News?", "tools": [{"type": "web_search"}]})
    memory = told(InputMemory(), search, 400_000)
    assert memory.bound(ask(RESPONSES, {"input": "News?"})) < 1_000


def test_memory_stays_flat_and_keeps_what_is_in_use(monkeypatch):
    monkeypatch.setattr(inputs, "_GENERATION_WORDS", 20_000)
    memory, document = InputMemory(), prose(5_000, 0)
    requests = [chat(f"Question {n}") for n in range(5_000)]
    slack(memory, document)
    tracemalloc.start()
    for number, request in enumerate(requests):
        told(memory, request, 10, f"reply {number}")
        if number % 100 == 0:
            assert slack(memory, document) < 100
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 500_000


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.lists(st.lists(st.integers(0, 7), max_size=4), max_size=5), max_size=8))
def test_no_rearrangement_of_known_text_is_counted_too_low(calls):
    passages = [prose(size, size) + "\n" for size in (1, 5, 40, 150, 160, 400, 900, 2_500)]
    memory = InputMemory()
    for messages in calls:
        assert slack(memory, *("".join(passages[n] for n in parts) for parts in messages)) >= 0
