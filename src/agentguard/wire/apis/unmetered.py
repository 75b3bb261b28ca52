"""Requests that start spend which no reply totals.

Other services have paths like these. So away from a provider's own host, the body must also
show the signs of the provider's format.
"""

import re

from agentguard.wire.api import Api, Endpoint
from agentguard.wire.model import Kind, Request

_ID = r"[^/]+"
_ALWAYS = b""  # the path is sign enough
_NEVER = rb"(?!)"  # only at a provider's host


def _starts(what: str, path: str, *signs: bytes, method: str = "POST") -> Api:
    def read(endpoint: Endpoint, data: bytes) -> Request | None:
        if endpoint.is_provider or all(re.search(sign, data) for sign in signs):
            return Request(what, endpoint.host, "", data, Kind.UNMETERED)
        return None

    return Api(what, path, read, method=method)


APIS = (
    _starts("batch", r"/messages/batches", b'"custom_id"', b'"params"'),
    _starts("batch", r"/batches", b'"input_file_id"', b'"endpoint"'),
    _starts("batch", r"/batch/jobs", b'"input_files"', b'"endpoint"'),
    _starts("batch", r":batchGenerateContent|:asyncBatchEmbedContent", _ALWAYS),
    _starts("batch", r"/batchPredictionJobs|/model-invocation-job|/async-invoke", _ALWAYS),
    _starts("fine-tuning", r"/fine_tuning/jobs", b'"model"', b'"training_file'),
    _starts("fine-tuning", rf"/fine_tuning/(?:jobs/ftjob-{_ID}/resume|alpha/graders/run)", _ALWAYS),
    _starts("fine-tuning", r"/tuningJobs|/tunedModels|/model-customization-jobs", _ALWAYS),
    _starts("evaluation", rf"/evals/{_ID}/runs", b'"data_source"'),
    _starts("assistant run", rf"/threads(?:/{_ID})?/runs", rb'"assistant_id"\s*:\s*"asst'),
    _starts("assistant run", rf"/runs/{_ID}/submit_tool_outputs", b'"tool_outputs"'),
    _starts("hosted agent", r"/v1/agents/(?:sessions|automations)", b'"agent(?:_id)?"'),
    _starts("hosted agent", rf"/v1/agents/sessions/{_ID}/events", b'"events"'),
    _starts("hosted agent", rf"/agents/automations/{_ID}/(?:invocations|resume)", _NEVER),
    _starts("hosted agent", r"/v1/(?:sessions|deployments)", b'"agent"', b'"environment_id"'),
    _starts("hosted agent", rf"/v1/sessions/{_ID}/events", b'"events"', rb'"user\.message"'),
    _starts("hosted agent", rf"/v1/deployments/{_ID}/(?:run|unpause)", _NEVER),
    _starts("hosted agent", r"/v1/dreams", b'"model"', b'"memory_store'),
    _starts("hosted agent", rf"/triggers(?:/{_ID}/executions)?", _NEVER),
    _starts("hosted agent", rf"/reasoningEngines/{_ID}:(?:streamQ|q)uery", _ALWAYS),
    _starts("hosted agent", rf"/agentAliases/{_ID}/sessions/{_ID}/text", _ALWAYS),
    _starts("hosted agent", r"/retrieveAndGenerate(?:Stream)?", _ALWAYS),
    _starts("hosted agent", r"/runtimes/.+/invocations", _NEVER),
    _starts("video", r"/videos(?:/edits|/extensions|/generations)?", b'"prompt"', b"sora|video_"),
    _starts("video", rf"/videos/video_{_ID}/remix|:predictLongRunning", _ALWAYS),
    _starts("prediction", rf"/publishers/{_ID}/models/{_ID}:predict", _ALWAYS),
    _starts("document reading", r"/v1/ocr", b"mistral-ocr"),
    _starts("container", r"/v1/containers", _NEVER),
    _starts("storage", r"/vector_stores", _NEVER),
    _starts("storage", r"/cachedContents", b'"model"'),
    _starts("live session", rf"/realtime/calls(?:/{_ID}/accept)?", b"realtime"),
    _starts("live session", rf"/live/sessions(?:/{_ID}/(?:accept|fork))?", b"gpt-live"),
    _starts("live session", r"/invoke-with-bidirectional-stream", _ALWAYS),
    _starts("live session", r"/live/sessions", rb'"session\.(?:start|input_audio)', method="WS"),
    _starts("live session", r"/realtime/translations|/interactions/live", _ALWAYS, method="WS"),
    _starts("live session", r"BidiGenerate\w+", _ALWAYS, method="WS"),
)
