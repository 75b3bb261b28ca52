"""One module for each provider API. To add one, write its module and name it here."""

from collections import defaultdict

from agentguard.wire.api import Decoder
from agentguard.wire.apis import anthropic, bedrock, chat, embeddings, gemini, responses

# Where two share a path, the first that recognises the body takes it.
APIS = (
    *chat.APIS,
    *responses.APIS,
    *anthropic.APIS,
    *gemini.APIS,
    *embeddings.APIS,
    *bedrock.APIS,
)

DECODERS = defaultdict(lambda: Decoder, {api.name: api.decoder for api in APIS})
