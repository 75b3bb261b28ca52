"""A cheap test for requests that may be model calls. The supervisor has the last word."""

_POST_ENDINGS = (
    "/completions",
    "/responses",
    "/responses/compact",
    "/decisions",
    "/messages",
    "/embeddings",
    "/embed",
    "/converse",
    "/converse-stream",
    "/invoke",
    "/invoke-with-response-stream",
    "enerateContent",
    ":embedContent",
    ":batchEmbedContents",
    ":predict",
    "awPredict",
)


def is_billable(method: str, path: str) -> bool:
    path = path.partition("?")[0].rstrip("/").replace("%3A", ":")
    method = method.upper()
    if method == "WS":
        return path.endswith("/responses")
    if "/responses/resp_" in path:
        return method == "GET" or path.endswith("/cancel")
    return method == "POST" and path.endswith(_POST_ENDINGS)
