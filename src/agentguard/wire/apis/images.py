"""Image generation and editing in OpenAI's format, and Google's Imagen."""

import re

import msgspec

from agentguard.wire.api import Api, Decoder, Endpoint
from agentguard.wire.apis.openai_usage import read_usage
from agentguard.wire.attachments import IMAGE_TOKENS
from agentguard.wire.forms import read_form
from agentguard.wire.model import Prompt, Request, Usage
from agentguard.wire.prompts import TEMPLATE_TOKENS
from agentguard.wire.values import Json, count, dig, objects, parse, string

# Output tokens allowed for one image of up to _USUAL_PIXELS, by its quality.
QUALITY_TOKENS = {"low": 1_000, "medium": 2_500, "xhigh": 16_000, "max": 32_000}
HIGH_QUALITY_TOKENS = 8_000
SVG_TOKENS = 32_000
_USUAL_PIXELS = 1536 * 1024
_IMAGEN_DEFAULT_COUNT = 4


def read_images(endpoint: Endpoint, data: bytes) -> Request | None:
    fields, files = read_form(data)
    model = endpoint.model or string(fields.get("model"))
    is_generation = endpoint.path.endswith("/v1/images/generations") and "prompt" in fields
    if not (endpoint.is_provider or is_generation or (model and (files or "prompt" in fields))):
        return None
    wanted = count(fields.get("n")) or 1
    sources = len(files) + len(objects(fields.get("images")))
    text = len(string(fields.get("prompt")).encode())
    return Request(
        endpoint.api,
        endpoint.host,
        model or "dall-e-2",
        data,
        stream=fields.get("stream") in (True, "true"),
        output_cap=_tokens_per_image(fields),
        choices=wanted,
        units={"image": wanted},
        prompt=Prompt(loose_tokens=TEMPLATE_TOKENS + text + 2 * IMAGE_TOKENS * sources),
    )


def _tokens_per_image(fields: Json) -> int:
    tokens = QUALITY_TOKENS.get(string(fields.get("quality")), HIGH_QUALITY_TOKENS)
    if size := re.fullmatch(r"(\d{1,5})x(\d{1,5})", string(fields.get("size"))):
        tokens = max(tokens, tokens * int(size[1]) * int(size[2]) // _USUAL_PIXELS)
    drawing = SVG_TOKENS if fields.get("output_format") == "svg" else 0
    return tokens * (count(fields.get("frame_count")) or 1) + drawing


def read_imagen(endpoint: Endpoint, data: bytes) -> Request:
    body = parse(data, dict)
    each = count(dig(body, "parameters", "sampleCount")) or _IMAGEN_DEFAULT_COUNT
    units = {"image": each * max(1, len(objects(body.get("instances"))))}
    return Request(endpoint.api, endpoint.host, endpoint.model, data, output_cap=0, units=units)


class ImagesDecoder(Decoder):
    bulk = ("data", "predictions", "b64_json")

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._streamed_images = 0

    def read(self, event: Json) -> None:
        self.identify(None, event.get("model"))
        self.reply.failed |= bool(event.get("error"))
        images = event.get("data") or event.get("predictions")
        if usage := read_usage(event.get("usage"), self.request):
            usage.image_output_tokens = usage.image_output_tokens or usage.output_tokens
            self._settle_tokens(usage)
            if drawing := read_usage(event.get("svg_usage"), self.request):
                drawing.model = string(dig(event, "svg_usage", "model")) or None
                self.reply.extra_usage += (drawing,)
        elif images and "gpt-image" not in self.request.model:
            self.settle(Usage(units={"image": len(parse(bytes(images), list[msgspec.Raw]))}))

    def _settle_tokens(self, usage: Usage) -> None:
        """A stream reports each image by itself."""
        self._streamed_images += 1
        if self.reply.usage is None:
            self.reply.usage = usage
        elif self._streamed_images <= self.request.choices:
            self.reply.extra_usage += (usage,)
        self.reply.complete = (
            not self.request.stream or self._streamed_images >= self.request.choices
        )


APIS = (
    Api("images", r"/images/(?:generations|edits|variations)", read_images, ImagesDecoder),
    Api("images", r"/models/(?P<model>imagen-[^/]+):predict", read_imagen, ImagesDecoder),
)
