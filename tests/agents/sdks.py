"""The official SDKs behind one small interface. `history` is texts, the user's turn first."""


def _turns(history, model_role):
    return [(model_role if index % 2 else "user", text) for index, text in enumerate(history)]


def _messages(history):
    return [{"role": role, "content": text} for role, text in _turns(history, "assistant")]


class OpenAI:
    def __init__(self):
        import openai

        self.client, self.async_client = openai.OpenAI(), openai.AsyncOpenAI()

    def request(self, history, cap):
        limit = {"max_tokens": cap} if cap else {}
        return {"model": "gpt-6.2-sol", "messages": _messages(history), **limit}

    def ask(self, history, cap):
        reply = self.client.chat.completions.create(**self.request(history, cap))
        return reply.choices[0].message.content

    def stream(self, history, cap):
        return self.client.chat.completions.create(**self.request(history, cap), stream=True)

    async def ask_async(self, history, cap):
        await self.async_client.chat.completions.create(**self.request(history, cap))


class OpenAIResponses(OpenAI):
    def request(self, history, cap):
        limit = {"max_output_tokens": cap} if cap else {}
        return {"model": "gpt-6.2-sol", "input": _messages(history), **limit}

    def ask(self, history, cap):
        return self.client.responses.create(**self.request(history, cap)).output_text

    def stream(self, history, cap):
        return self.client.responses.create(**self.request(history, cap), stream=True)

    async def ask_async(self, history, cap):
        await self.async_client.responses.create(**self.request(history, cap))


class Anthropic:
    def __init__(self):
        import anthropic

        # Without a timeout of its own, the SDK refuses a large max_tokens unless it is streamed.
        self.client = anthropic.Anthropic(timeout=300)
        self.async_client = anthropic.AsyncAnthropic(timeout=300)

    def request(self, history, cap):
        most = cap or 128_000  # this API requires a cap
        return {"model": "claude-sonnet-5-6", "messages": _messages(history), "max_tokens": most}

    def ask(self, history, cap):
        return self.client.messages.create(**self.request(history, cap)).content[0].text

    def stream(self, history, cap):
        return self.client.messages.create(**self.request(history, cap), stream=True)

    async def ask_async(self, history, cap):
        await self.async_client.messages.create(**self.request(history, cap))


class Gemini:
    def __init__(self):
        from google import genai

        self.client = genai.Client()

    def request(self, history, cap):
        contents = [{"role": r, "parts": [{"text": text}]} for r, text in _turns(history, "model")]
        config = {"max_output_tokens": cap}
        return {"model": "gemini-4-argon", "contents": contents, "config": config}

    def ask(self, history, cap):
        return self.client.models.generate_content(**self.request(history, cap)).text

    def stream(self, history, cap):
        return self.client.models.generate_content_stream(**self.request(history, cap))

    async def ask_async(self, history, cap):
        await self.client.aio.models.generate_content(**self.request(history, cap))


SDKS = {"openai": OpenAI, "responses": OpenAIResponses, "anthropic": Anthropic, "gemini": Gemini}
