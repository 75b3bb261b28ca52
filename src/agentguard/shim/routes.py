"""A cheap test for requests that may be billable. The supervisor has the last word."""

# The last part of the path, after a slash or a colon.
_POSTED = frozenset(
    """
    completions responses compact decisions messages interactions chat generate
    generateContent streamGenerateContent rawPredict streamRawPredict predict
    converse converse-stream invoke invoke-with-response-stream
    embeddings embed embedContent batchEmbedContents
    generations edits variations speech transcriptions translations

    batches jobs batchGenerateContent asyncBatchEmbedContent batchPredictionJobs
    model-invocation-job async-invoke tuningJobs tunedModels model-customization-jobs
    runs submit_tool_outputs automations dreams triggers executions streamQuery
    retrieveAndGenerate retrieveAndGenerateStream invocations videos extensions remix
    predictLongRunning ocr containers vector_stores cachedContents
    sessions deployments invoke-with-bidirectional-stream
    """.split()  # noqa: SIM905
)
# Endings that are too common by themselves, with what must come earlier in the path.
_POSTED_UNDER = {
    "cancel": ("/responses/", "/interactions/"),
    "conversations": ("/v1/conversations",),
    "items": ("/conversations/conv_",),
    "events": ("/sessions/",),
    "run": ("/deployments/", "/graders/"),
    "unpause": ("/deployments/",),
    "resume": ("/fine_tuning/", "/automations/"),
    "query": ("/reasoningEngines/",),
    "text": ("/agentAliases/",),
    "calls": ("/realtime/",),
    "accept": ("/realtime/", "/live/"),
    "fork": ("/live/",),
}
_POLLED = ("/responses/resp_", "/interactions/")
_SOCKETS = ("/responses", "/realtime", "/live", "BidiGenerate")


def is_billable(method: str, path: str) -> bool:
    """The method "WS" stands for a WebSocket."""
    path = path.partition("?")[0]
    method = method.upper()
    if method == "POST":
        ending = path.rstrip("/").replace("%3A", ":").rpartition("/")[2].rpartition(":")[2]
        return ending in _POSTED or any(part in path for part in _POSTED_UNDER.get(ending, ()))
    return any(part in path for part in {"GET": _POLLED, "WS": _SOCKETS}.get(method, ()))
