"""For APIs with no recorded traffic: what the providers' own SDKs send, and what they accept."""

import io
import wave

import httpx2
import openai
import pytest
from google import genai
from wire.exchanges import INTERACTION, INTERACTION_EVENTS, INTERACTION_STEPS, LOCAL, encoded, sse

from agentguard import wire
from agentguard.wire.model import Kind, Message


class Tap:
    """An HTTP client that sends nothing: it reads each request, and gives a set reply."""

    def __init__(self):
        self.reply, self.content_type = b"{}", "application/json"
        self.client = httpx2.Client(transport=httpx2.MockTransport(self._handle))

    def _handle(self, sent):
        content_type = sent.headers.get("content-type", "")
        self.request = wire.read_request(
            sent.method, str(sent.url), sent.read(), content_type=content_type
        )
        return httpx2.Response(200, content=self.reply, headers={"content-type": self.content_type})


@pytest.fixture
def tap():
    return Tap()


@pytest.fixture
def client(tap):
    return openai.OpenAI(api_key="dummy", base_url=f"{LOCAL}/v1", http_client=tap.client)


@pytest.fixture
def google(tap):
    options = {"base_url": LOCAL, "httpx_client": tap.client}
    return genai.Client(api_key="dummy", vertexai=False, http_options=options)


def test_a_recording_is_reserved_by_its_length(tap, client):
    recording = io.BytesIO()
    with wave.open(recording, "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(bytes(32_000 * 9))
    client.audio.transcriptions.create(model="whisper-1", file=("a.wav", recording.getvalue()))

    assert (tap.request.model, tap.request.units) == ("whisper-1", {"second": 10})


def test_an_image_edit_is_reserved_for_each_image(tap, client):
    client.images.edit(model="gpt-image-1", image=[b"a", b"b"], prompt="Bluer", n=3, quality="low")

    request = tap.request
    assert (request.model, request.choices, request.output_cap) == ("gpt-image-1", 3, 1000)
    assert not request.editable


def test_a_decision_is_a_call(tap, client):
    question = {"type": "predicate", "instructions": "Is it kind?"}
    client.decisions.create(model="gpt-6-luna", input="Thanks", questions=[question])
    assert (tap.request.api, tap.request.model) == ("decisions", "gpt-6-luna")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_batches_and_fine_tuning_are_unmetered(tap, client):
    client.batches.create(input_file_id="f", endpoint="/v1/responses", completion_window="24h")
    assert (tap.request.kind, tap.request.api) == (Kind.UNMETERED, "batch")
    client.fine_tuning.jobs.create(model="gpt-4o", training_file="f")
    assert (tap.request.kind, tap.request.api) == (Kind.UNMETERED, "fine-tuning")


def test_an_interaction(tap, google):
    tap.reply = encoded(INTERACTION | {"steps": INTERACTION_STEPS})
    interaction = google.interactions.create(
        model="gemini-4-neon",
        input="Hello",
        previous_interaction_id="v1_z",
        generation_config={"max_output_tokens": 70},
    )

    assert list(tap.request.history.messages) == [Message("user", "Hello")]
    assert (tap.request.output_cap, tap.request.history.continues) == (70, "v1_z")
    assert interaction.usage.total_thought_tokens == 20
    assert interaction.steps[1].arguments == {"q": 1}
    google.interactions.get("v1_a")
    assert tap.request.kind is Kind.POLL


def test_a_streamed_interaction(tap, google):
    tap.reply, tap.content_type = sse(*INTERACTION_EVENTS), "text/event-stream"
    events = list(google.interactions.create(model="gemini-4-neon", input="Hello", stream=True))

    assert tap.request.stream
    assert events[-1].interaction.usage.total_input_tokens == 120
