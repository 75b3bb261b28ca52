"""What a result says of its call, going by the common words of programs that report in English."""

import re
from enum import Enum, auto

GLANCE = 300  # a result says how its call went at its start

_FAILURE = re.compile(
    r"""(?:error|exception)s?|traceback|fail(?:s|ed|ing|ures?)?|fatal|invalid|incorrect|illegal
    |denied|rejected|refused|declined|forbidden|prohibited|blocked|disabled|exceeded
    |un(?:authori[sz]ed|able|known|expected|available|supported|recogni[sz]ed|successful)
    |not\ (?:allowed|permitted|authori[sz]ed|approved|available|supported|valid|have\ permission)
    |n't\ have\ permission|cannot|can't|could\ not|couldn't|timed\ out|try\ again|eacces|eperm
    |(?:success|ok)["']?:\ ?false""",
    re.VERBOSE,
)
_DENIED_BEFORE = re.compile(r"(?:\b(?:no|0|zero|without)(?: \w+)? |[/_])$")
_DENIED_AFTER = re.compile(r"""\w|[/.-]\w|["']? ?[:=] ?(?:null|none|false|0\b|\[\]|\{\}|""|'')""")
_ABSENCE = re.compile(
    r"""no(?:t\ found|t\ exist|\ such|thing\b
        |\ (?:\w+\ ){0,3}(?:found|results?\b|match))
    |n't\ exist|^(?:\{"\w+":)?\[\]\}?$""",
    re.VERBOSE,
)
_SUCCESS = re.compile(
    r"""\b(?:ok|done|success\w*|succeeded|complete|written|wrote|sent|passed
    |(?:updat|edit|creat|delet|remov|sav|mov|renam|copi|add|appli|stor|record|queu|process|complet
      |insert|accept|upload|submitt|replac|fix|receiv)ed)\b
    |\bno\ (?:\w+\ )?(?:error|issue|problem|warning|output)""",
    re.VERBOSE,
)
_MARKUP = re.compile(r"""</?\w+>|["']\w+["']:""")
_FEW_WORDS = 6


class Verdict(Enum):
    FAILED = auto()
    ABSENT = auto()  # what was looked for is not there
    ACKNOWLEDGED = auto()  # the same whatever the work was, such as "ok" or silence
    CONTENT = auto()

    @property
    def is_bad(self) -> bool:
        return self is Verdict.FAILED or self is Verdict.ABSENT


def verdict_of(result: str | None, tool: str) -> Verdict:
    """`result` is in lower case."""
    if not result:
        return Verdict.ACKNOWLEDGED
    head = result[:GLANCE].strip()
    if tells_of_failure(head, tool):
        return Verdict.FAILED
    if len(result) <= GLANCE and _SUCCESS.search(head):
        return Verdict.ACKNOWLEDGED
    if _ABSENCE.search(head):
        return Verdict.ABSENT
    if len(result) <= GLANCE and len(_MARKUP.sub(" ", head).split(None, _FEW_WORDS)) < _FEW_WORDS:
        return Verdict.ACKNOWLEDGED
    return Verdict.CONTENT


def tells_of_failure(text: str, tool: str) -> bool:
    """Not so "0 failed", `"error": null`, error_log.py, or "blocked" from a tool that blocks."""
    return any(
        not _DENIED_BEFORE.search(text, max(0, match.start() - 24), match.start())
        and not _DENIED_AFTER.match(text, match.end())
        and match[0][:5] not in tool.lower()
        for match in _FAILURE.finditer(text)
    )
