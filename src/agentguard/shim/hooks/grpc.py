"""gRPC, which xai_sdk and Google's older SDKs use. Its model calls are seen, but not read."""

from __future__ import annotations

import functools
import re
from typing import Any

from ..link import Link
from ..unmetered import permit
from ..waiting import finish

_MODEL_METHODS = re.compile(
    rb"/(?P<service>xai_api|google\.ai\.generativelanguage|google\.cloud\.aiplatform)\.[\w.]+/"
    rb"(?:\w*Generate\w+|\w*Predict|\w*Embed(?:Contents?|Text)?|GetCompletion\w*|StartDeferred\w+"
    rb"|SampleText\w*|Create(?:Batch\w*|TuningJob|TunedModel))"
)


def install(channel: Any, link: Link) -> None:
    """The sync and the asyncio channel each have one class for each shape of call."""
    for name, cls in list(vars(channel).items()):
        if name.endswith(("UnaryMultiCallable", "StreamMultiCallable")):
            for method in {"__call__", "with_call", "future"} & vars(cls).keys():
                setattr(cls, method, _guarded(getattr(cls, method), link))


def _guarded(call: Any, link: Link) -> Any:
    @functools.wraps(call)
    def guarded(stub: Any, *args: Any, **options: Any) -> Any:
        found = _MODEL_METHODS.fullmatch(stub._method)
        if found and not _is_for_own_model(args[0] if args else options.get("request")):
            finish(permit(link, "gRPC", found["service"].decode(), blocking=True))
        return call(stub, *args, **options)

    return guarded


def _is_for_own_model(request: Any) -> bool:
    """A model that the user deployed on Vertex is paid for by the hour, not by the call."""
    return "/endpoints/" in getattr(request, "endpoint", "")
