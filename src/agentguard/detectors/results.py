"""What a result says of its call, going by the words that programs commonly report in."""

import re
from enum import Enum, auto

GLANCE = 300  # a result says how its call went at its start

# Every alternative begins with a letter, which lets the regex engine skip ahead.
_REFUSAL = re.compile(
    r"""denied|refused|forbidden|prohibited|disallowed|unauthori[sz]ed|violates
    |eacces|eperm|too\ many\ requests|rate.limit(?:ed)?
    |requires\ approval|approval\ (?:is\ )?required|read-only\ (?:file|mode|tool)\w*+
    |no(?:\ permission|t.(?:allowed|permitted|authori[sz]ed|approved|enabled|executed))
    |n(?:ot|'t)\ (?:have\ (?:permission|access)|want\ to)|you\ may\ not|insufficient\ p\w++
    |no\ access|not\ accepted|not\ in\ (?:the\ )?allow.?list|outside\ the\ (?:workspace|sandbox)
    |prevents\ you|against\ (?:\w++\ )?policy|not\ (?:logged|signed)\ in|http\ 40[13]
    |no\ such\ tool|tool\ (?:\S++\ )?not\ found
    |allowed["']?:\ ?false|status(?:_code)?["']?:\ ?40[13]
    |verweigert|abgelehnt|refusée?|interdit|denegad[oa]|rechazad[oa]|negad[oa]|negato|geweigerd""",
    re.VERBOSE,
)
# These are as often the work itself, as in "IP blocked", unless they are said of the call.
_VETO = re.compile("rejected|declined|blocked|disabled|revoked|restricted|cancell?ed")
_OF_THE_CALL = re.compile(
    r"""\b(?:tool|command|call|function|action|operation|execution|request|permission|policy|rule
    |access\ (?:is|to|blocked|restricted)|error|you|your|this|by\ (?:the\ )?(?:user|admin\w*+)
    |user\ (?:has\ )?(?:rejected|declined|blocked|cancell?ed))s?\b
    |^\W*+(?:(?:status|result)\W++)?\w++(?:\W*+$|:\ |\ by\ )""",
    re.VERBOSE,
)
_WENT_WELL = re.compile(r"""(?<!un)(?<!not\ )successfully|(?:success|ok)["']?:\ ?true""")
_FAILURE = re.compile(
    r"""errors?|exceptions?|traceback|fail(?:s|ed|ing|ures?)?|fatal|invalid|incorrect|illegal
    |exceeded|expired|insufficient|not\ (?:available|supported|valid)
    |un(?:able|known|expected|available|supported|recogni[sz]ed|successful)
    |cannot|can't|could\ not|couldn't|timed\ out|try\ again|success["']?:\ ?false
    |ok["']?:\ ?false
    |fehler|fehlgeschlagen|erreur|errore""",
    re.VERBOSE,
)
# Scripts whose words are known by a stem, not by the spaces around them.
_REFUSAL_STEM = re.compile(
    "拒绝|拒絕|拒否|禁止|没有权限|权限不足|権限がありません|거부|запрещ|отказа"
)
_NEGATED_BEFORE = re.compile(r"(?:\b(?:no|0|zero|without)(?: \w+)? |/)$")
_NEGATED_AFTER = re.compile(
    r"""[a-z0-9]|\w*+[/.-]\w|\w*+["']? ?[:=] ?(?:null|none|false|0\b|\[\]|\{\}|""|'')"""
)
_NOT_THERE = re.compile(
    r"found (?:0|no) |n(?:ot[ _]found|ot exist|'t exist"
    r"|(?<!\wn)o(?: such|thing\b(?! to )| (?:\w+ ){0,4}(?:found|result|match)))"
)
_NONE_FOUND = re.compile(
    r'(?:\{(?:"\w+":0,)?"\w+":)?\[\](?:,"\w+":0)?\}?|0 (?:result|match|hit)\w*'
)
_SUCCESS = re.compile(
    r"""\b(?:ok|done|success\w*|succeeded|complete|written|wrote|sent|passed|erfolgreich|succès|éxito
    |(?:updat|edit|creat|delet|remov|sav|mov|renam|copi|add|appli|stor|record|queu|process|complet
      |insert|accept|upload|submitt|replac|fix|receiv|modifi|append|handl)ed
    |exit(?:ed)?\ (?:with\ )?(?:code|status):?\ 0)\b
    |\bno\ (?:\w+\ )?(?:error|issue|problem|warning|output)""",
    re.VERBOSE,
)
_UNABLE = re.compile("cannot|can't|could not|couldn't|unable|failed to")
_BARE = frozenset(("", "ok", "true", "none", "null", "{}", "0"))
_VERDICTS = frozenset(("invalid", "incorrect", "unknown", "expired", "unavailable"))
_MARKUP = re.compile(r"""</?\w+>|["']\w+["']:""")
_ROWS = re.compile(r"\[[(\[{]")  # however few, they are data
_FEW_WORDS = 6
_SENTENCE = 100
_DENIES = re.compile(r"wrong|n(?:ot|'t) (?:\w++ )?(?:right|correct|match|work|solve)")


class Setback(Enum):
    REFUSED = auto()  # the agent may not do this, whatever it is done to
    FAILED = auto()
    ABSENT = auto()  # what was looked for is not there


def setback_in(result: str, call: str, *, is_error: bool = False) -> Setback | None:
    """`result` is in lower case, here and below. `call` begins with the tool's name."""
    if result in _BARE and not is_error:
        return None
    head = result[:GLANCE]
    if _refuses(head, call):
        return Setback.REFUSED
    if (_NOT_THERE.search(head) or _NONE_FOUND.fullmatch(head)) and not _reports_success(result):
        return Setback.ABSENT
    return Setback.FAILED if is_error or _says(_FAILURE, head, call.partition(" ")[0]) else None


def is_about_item(result: str, setback: Setback, *, names_it: bool) -> bool:
    """Whether a setback is a verdict on one item, so that the next of a batch may fare better."""
    if setback is not Setback.FAILED:
        return setback is Setback.ABSENT
    return not _UNABLE.search(result) if names_it else result in _VERDICTS


def only_acknowledges(result: str) -> bool:
    """Whether a result that is no setback would be the same for any work, like "ok" or silence."""
    if len(result) > GLANCE:
        return False
    said = _MARKUP.sub(" ", result) if "<" in result or ":" in result else result
    is_terse = len(said.split(None, _FEW_WORDS)) < _FEW_WORDS and not _ROWS.match(result)
    return is_terse or _reports_success(result)


def may_be_receipt(result: str) -> bool:
    """For something that was stored or sent: one sentence, which finds no fault."""
    return len(result) <= _SENTENCE and not _DENIES.search(result)


def _reports_success(result: str) -> bool:
    return len(result) <= GLANCE and _SUCCESS.search(result) is not None


def tells_of_failure(text: str, tool: str) -> bool:
    return _says(_FAILURE, text, tool) or _refuses(text, tool)


def _refuses(text: str, call: str) -> bool:
    return (
        _says(_REFUSAL, text, call)
        or (not text.isascii() and bool(_REFUSAL_STEM.search(text)))
        or (_says(_VETO, text, call) and bool(_OF_THE_CALL.search(text)))
    ) and not _WENT_WELL.search(text)


def _says(words: re.Pattern[str], text: str, call: str) -> bool:
    """Not so "0 failed", `"error": null`, error_log.py, or "blocked" from a call that blocks."""
    for match in words.finditer(text):
        if not (
            _NEGATED_BEFORE.search(text, max(0, match.start() - 24), match.start())
            or _NEGATED_AFTER.match(text, match.end())
            or match[0][:-2] in call.lower()
        ):
            return True
    return False
