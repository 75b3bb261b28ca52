"""What a result says of its call, going by the common words of programs that report in English."""

import re
from enum import Enum, auto

GLANCE = 300  # a result says how its call went at its start

_FAILURE = re.compile(
    r"""(?:error|exception)s?|traceback|fail(?:s|ed|ing|ures?)?|fatal|invalid|incorrect|illegal
    |denied|rejected|refused|declined|forbidden|prohibited|blocked|disabled|exceeded|expired|disallowed
    |insufficient|restricted|requires\ approval|too\ many\ requests|no\ permission
    |un(?:authori[sz]ed|able|known|expected|available|supported|recogni[sz]ed|successful)
    |not\ (?:allowed|permitted|authori[sz]ed|approved|available|supported|valid|have\ permission)
    |n't\ have\ permission|cannot|can't|could\ not|couldn't|timed\ out|try\ again|eacces|eperm
    |(?:success|ok)["']?:\ ?false""",
    re.VERBOSE,
)
_DENIED_BEFORE = re.compile(r"(?:\b(?:no|0|zero|without)(?: \w+)? |[/_])$")
_DENIED_AFTER = re.compile(r"""\w|[/.-]\w|["']? ?[:=] ?(?:null|none|false|0\b|\[\]|\{\}|""|'')""")
_NOT_THERE = re.compile(
    r"n(?:ot found|ot exist|'t exist"
    r"|(?<!\wn)o(?: such|thing\b| (?:\w+ ){0,4}(?:found|result|match)))"
)
_EMPTY_LIST = re.compile(r'(?:\{"\w+":)?\[\]\}?')
_SUCCESS = re.compile(
    r"""\b(?:ok|done|success\w*|succeeded|complete|written|wrote|sent|passed
    |(?:updat|edit|creat|delet|remov|sav|mov|renam|copi|add|appli|stor|record|queu|process|complet
      |insert|accept|upload|submitt|replac|fix|receiv)ed)\b
    |\bno\ (?:\w+\ )?(?:error|issue|problem|warning|output)""",
    re.VERBOSE,
)
_MARKUP = re.compile(r"""</?\w+>|["']\w+["']:""")
_ROWS = re.compile(r"\[[(\[{]")  # however few, they are data
_FEW_WORDS = 6


class Setback(Enum):
    FAILED = auto()
    ABSENT = auto()  # what was looked for is not there


def setback_in(result: str, tool: str) -> Setback | None:
    """`result` is in lower case, here and below."""
    head = result[:GLANCE]
    if tells_of_failure(head, tool):
        return Setback.FAILED
    if (_NOT_THERE.search(head) or _EMPTY_LIST.fullmatch(head)) and not _reports_success(result):
        return Setback.ABSENT
    return None


def only_acknowledges(result: str) -> bool:
    """Whether a result that is no setback would be the same for any work, like "ok" or silence."""
    if len(result) > GLANCE:
        return False
    said = _MARKUP.sub(" ", result) if "<" in result or ":" in result else result
    is_terse = len(said.split(None, _FEW_WORDS)) < _FEW_WORDS and not _ROWS.match(result)
    return is_terse or _reports_success(result)


def tells_of_failure(text: str, tool: str) -> bool:
    """Not so "0 failed", `"error": null`, error_log.py, or "blocked" from a tool that blocks."""
    for match in _FAILURE.finditer(text):
        if not (
            _DENIED_BEFORE.search(text, max(0, match.start() - 24), match.start())
            or _DENIED_AFTER.match(text, match.end())
            or match[0][:5] in tool.lower()
        ):
            return True
    return False


def _reports_success(result: str) -> bool:
    return len(result) <= GLANCE and _SUCCESS.search(result) is not None
