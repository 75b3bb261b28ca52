"""One module for each API that the provider speaks."""

from agentguard.demo.apis import chat, embeddings, gemini, messages, responses
from agentguard.demo.apis.common import Api

BY_PATH_ENDING: dict[str, Api] = {
    "/chat/completions": chat,
    "/responses": responses,
    "/embeddings": embeddings,
    "/messages": messages,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
}


def api_at(path: str) -> Api | None:
    return next((api for ending, api in BY_PATH_ENDING.items() if path.endswith(ending)), None)
