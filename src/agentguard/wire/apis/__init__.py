"""One module for each provider API. To add one, write its module and name it here."""

from agentguard.wire.apis import (
    anthropic,
    audio,
    bedrock,
    chat,
    cohere,
    conversations,
    decisions,
    embeddings,
    gemini,
    images,
    interactions,
    ollama,
    realtime,
    responses,
    unmetered,
)

# Where two share a path, the first that recognises the body takes it.
APIS = (
    *chat.APIS,
    *responses.APIS,
    *conversations.APIS,
    *anthropic.APIS,
    *gemini.APIS,
    *interactions.APIS,
    *bedrock.APIS,
    *cohere.APIS,
    *ollama.APIS,
    *embeddings.APIS,
    *decisions.APIS,
    *realtime.APIS,
    *images.APIS,
    *audio.APIS,
    *unmetered.APIS,
)

DECODERS = {api.name: api.decoder for api in APIS}
