"""Cohere's chat, whose requests are much like OpenAI's and whose replies are not."""

from agentguard.wire.api import Api, Decoder, Endpoint
from agentguard.wire.apis.chat import chat_message, read_chat
from agentguard.wire.model import Request, Usage
from agentguard.wire.values import Json, count, dig, obj, string, whole


def read_cohere(endpoint: Endpoint, data: bytes) -> Request | None:
    request = read_chat(endpoint, data)
    request.lacks_usage = False
    return request if endpoint.is_provider or request.model.startswith("command") else None


class CohereDecoder(Decoder):
    cap_mark = r'"finish_reason"\s*:\s*"MAX_TOKENS"'

    def read(self, event: Json) -> None:
        self.identify(event.get("id"), None)
        part = obj(event.get("delta") or event.get("response")) or event
        said = obj(part.get("message"))
        if call := obj(said.get("tool_calls")):
            name, arguments = dig(call, "function", "name"), dig(call, "function", "arguments")
            self.draft.call(count(event.get("index")), call.get("id"), name, string(arguments))
        else:
            self.draft.add(chat_message(said))
        if "finish_reason" not in part:
            return
        self.draft.say(string(part.get("text")))
        self.reply.hit_cap = part["finish_reason"] == "MAX_TOKENS"
        billed = obj(dig(part.get("usage") or part.get("meta"), "billed_units"))
        input_tokens, output_tokens = (
            whole(billed.get(f"{s}_tokens")) for s in ("input", "output")
        )
        if input_tokens is not None and output_tokens is not None:
            self.settle(Usage(input_tokens, output_tokens))


APIS = (Api("cohere", r"/v[12]/chat", read_cohere, CohereDecoder),)
