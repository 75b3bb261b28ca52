"""What a tool does, going by the verbs that tools are commonly named with."""

import re
from enum import Enum, auto
from functools import lru_cache

_WORD = re.compile("[A-Z]?[a-z]++|[A-Z]++(?![a-z])")


class Purpose(Enum):
    SEARCH = auto()  # its arguments are a query, which can be put in other words
    LOOK = auto()  # it reads or runs what its arguments name
    STORE = auto()  # its arguments are the work, so each new one is progress
    UNKNOWN = auto()


_VERBS = {
    verb: purpose
    for purpose, verbs in {
        Purpose.SEARCH: "search websearch",
        Purpose.LOOK: "read list view fetch poll status bash shell terminal command exec",
        Purpose.STORE: "add append create insert record remember save send store submit write",
    }.items()
    for verb in verbs.split()
}


@lru_cache(maxsize=256)
def purpose_of(tool: str) -> Purpose:
    words = [word.lower() for word in _WORD.findall(tool)]
    purpose = next(filter(None, map(_VERBS.get, words)), Purpose.UNKNOWN)
    is_noun = purpose is Purpose.STORE and words[0] in ("get", "check", "find")  # as in get_record
    return Purpose.UNKNOWN if is_noun else purpose
