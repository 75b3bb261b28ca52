"""Reads arguments and results: what in them is noise, and whether they tell of a failure."""

import re
from collections.abc import Sequence
from itertools import islice

import msgspec

# Only this much of each end of a text is read. The middle is hashed as it is, so that a change
# there is never missed.
EDGE = 2048
LONGEST_REREAD = 32_768  # but a text that seems to have changed is read whole, up to this size
_LONGEST_JSON = 65_536
_NOISE = "\0"  # stands where noise was
_LEADS_TO_NOISE = " \\\"':=#_-"

_encode_sorted = msgspec.json.Encoder(order="sorted").encode

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d++)?(?:[ ]?[ap]m\b)?"
_UNIT = r"(?:[mnuµ]?s|sec(?:ond)?s?|min(?:ute)?s?|m(?=\d)|h(?=\d)|hours?)"

# Each pattern begins with a digit or a literal, which the regex engine finds quickly.
_TIMES = re.compile(
    rf"""\d(?<![\d.]\d)(?:
        \d{{0,3}}[-/.]\d\d?[-/.]\d{{1,4}}[t_ ,]{{1,2}}{_CLOCK}    # 2027-01-04T13:11:24.5
      | \d?[ /-]{_MONTH}[ /-]\d{{4}}[ ,:]{{1,2}}{_CLOCK}          # 04 Jan 2027 13:11:24
      | \d?(?:,\ \d{{4}})?[ ,](?:\ |at\ )?{_CLOCK}                # (Jan) 4, 2027 1:11 PM
      | \d?:\d\d(?::\d\d(?:[.,]\d++)?(?:\ ?[ap]m\b)?|\ ?[ap]m\b)  # 13:11:24
      | \d{{3}}-\d\d-\d\dt\d\d[_-]\d\d[_-]\d\d(?:[_-]\d++)?       # as in a file's name
      | \d{{3}}年\d\d?月\d\d?日\ ?\d\d?[时時]\d\d?分(?:\d\d?秒)?
      | \d{{7}}[t_-]\d{{6}} | 0[2-9]\d[01]\d[0-3]\d{{7}}\b        # 20270104T131124
      | (?:(?<=at\ \d)|(?<=of\ \d))\d?:\d\d                       # at 13:11
      | (?<=0)x[0-9a-f]{{8,16}}\b                                 # an address in memory
      | (?<![a-z_]\d)(?:\d*+(?:\.\d++(?:e-\d++)?)?\ ?{_UNIT}\ ?){{1,3}}\b  # 1m 30s
    )(?!\ ?(?:left|remaining|to\ go|behind|(?:of|/)\ ?\d))  # but not a measure of progress
    """,
    re.VERBOSE | re.ASCII,
)
# The time still to go is progress, and so is how far a job has come.
_TO_GO = [
    re.compile(
        rf"{label}(?<![a-z]{label})(?=[\W_]|time|sec|min|ms)"
        r"(?<!completion(?=_time))(?! date)"
        r"[a-z_ ]{0,11}\W{0,4}\d[\d:.hmst -]*+"
    )
    for label in ("eta", "remaining", "left", "ready in", "completion", "lag", "up to", "up_to")
]
_SINCE_EPOCH = re.compile(r"1(?<![0-9.]1)[6-9][0-9]{8}(?:[0-9]{3}){0,3}(?:\.[0-9]++)?(?![0-9])")
_OF_SIZES = ("byte", "size", "loaded", "written")  # 1.7 GB looks like a time since the epoch
_RANDOM_ID = re.compile(
    r"""(?<![a-z0-9])(?=[a-z0-9]{8})(?!(?<=\d\.)\d++(?:e[+-]|m?s\b))(?:  # not a long fraction
        [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | (?=[a-f]*+\d)(?=\d*+[a-f])[0-9a-f]{8,32}
      | (?=[a-z]*+\d++[a-z]++\d|\d++[a-z]++\d)[a-z0-9]{12,32}
      | (?=[a-z]*+\d)(?=\d*+[a-z])[a-z0-9]{20,32}
    )(?![a-z0-9])(?!>>)""",
    re.VERBOSE | re.ASCII,
)
_ONLY_IDS = re.compile(r"""\A\W++\Z|\0(?:[\s"',]++\0){2}""")  # alone or in a list, they are data
# One id in forty of eight hex digits has no letter, and so looks like any other number.
_UNLUCKY_ID = re.compile(r"(?<![a-z0-9])(?:[0-9]{8,32}|[a-f]{8,12}|[a-z]{12,32})(?![a-z0-9])")
_MOST_UNLUCKY = 16
_MAY_HOLD_ID = re.compile(r"[0-9](?:[a-z0-9]{4}|(?<=[a-z0-9]{5}))")  # far quicker to search for
_IS = r"""[\\"']{0,2} ?[:=#]? ?[\\"'#]{0,2}"""
_TOKEN = rf"\b{_IS}[\w+/=.:\0-]++"
_NUMBER = rf"(?:_[a-z]{{1,7}}|m?s|count|stamp)?{_IS}[\d\0][\w.\0]*+(?::\d\d\b(?!%))?"
_ID = r"[\w+/\0-]++=*+"
_SURELY_ID = r"[\w+/-]*+(?:\0|==)"  # a part of it is one, or it ends like base64
_ORDINAL = r"(?: ?#|_(?:count|number)\W{1,3})\d++(?! ?(?:of|/))"
_TRACED = (
    "request",
    "req",
    "response",
    "trace",
    "span",
    "correlation",
    "ray",
    "invocation",
    "call",
)


def _label(word: str, value: str, prefixes: Sequence[str] = ("",)) -> tuple[str, re.Pattern[str]]:
    """The pattern begins with `word`, for speed, and looks back for the rest of the label."""
    labels = "|".join(f"(?<={each}{word})(?<![a-z]{each}{word})" for each in prefixes)
    return word, re.compile(f"{word}(?:{labels})(?:{value})")


# Noise that is known by the word before it. A pattern each is far quicker than one for all.
_LABELLED = [
    _label("id", _TOKEN, [name + gap for name in _TRACED for gap in ("", "[ _-]")]),
    _label("req", r"[_-](?:[a-z]*+\d|[a-f]{8}|[a-z]{16})[\w-]*+|(?:[=#]|\W:)\d\w*+"),
    _label(
        "request", rf" ?[#:=] ?{_ID}| (?=[a-z_-]++\d|\d++[a-z]|{_SURELY_ID}){_ID}| \d++(?=[])])"
    ),
    _label("ref", rf"(?:erence)?(?: ?[#:=] ?| (?=[a-z]*+\d|{_SURELY_ID})(?!\d++ )){_ID}"),
    _label("nonce", _TOKEN),
    *[_label(word, rf"(?!{_IS}\d++\b){_TOKEN}") for word in ("hostid", "x-amz-id-2")],
    _label("chunk id", r": [0-9a-f]{6}\b"),
    _label("try", _NUMBER, ["", "re"]),
    _label("tries", _NUMBER, ["", "re"]),
    *[_label(word, _ORDINAL) for word in ("check", "poll")],
    _label("after", r" \d++ (?:attempts|tries|retries|polls|checks)"),
    _label("time", _NUMBER, ["", "up"]),
    _label("ts", r"""\W{0,3}[:=]\W{0,3}\d[\d.]*+"""),
    _label("ed_at", _NUMBER, ["check", "generat", "updat"]),
    *[_label(word, _NUMBER) for word in ("attempt", "pid", "pgid")],
    _label("_ms", _NUMBER, ["response", "query", "wall", "total"]),
    _label("datetime", r"\(\d{4}(?:, \d++){4,6}"),
    _label("line", r" \d++: ++\d++(?= (?:segm|kill|abort|bus |term|float))"),  # a shell's PID
    _label("tcp", r" [\w.:\[\]]++->"),  # the port that a connection came from
    # Where and how often a piece of code was run.
    _label("tmp", r"(?:\w{8}|\.\w{10})(?![a-z0-9])"),
    _label("pytest-", r"\d++"),
    _label("cell in", r" ?\[\d++"),
    _label("ipython-input-", r"[\w\0-]++"),
    *[_label(word, _NUMBER) for word in ("elapsed", "took", "duration", "latency")],
]
_TRACING_ARGUMENT = re.compile(
    r""""(?:(?:req(?:uest)?|trace|span|correlation|idempotency)[_-]?(?:[iI][dD]|[kK]ey)|nonce)":"""
    r"""(?:"[^"]*+"|\d++)|"(?:attempt|retry)":\d++"""
)
_COMMENT = re.compile(
    r'"(?:explanation|justification|purpose|rationale|reason(?:ing)?|thoughts?)":'
    r'"(?:[^"\\]++|\\.)*+"'
)
_DESCRIPTION = re.compile(r'"description":"(?:[^"\\]++|\\.)*+"')
# A record that is the same but for its one id is a copy, or a reply that echoes a request's id.
_OWN_ID = re.compile(r"""id(?<![^"'{\n]id)_?["']?: ?["']?[\w\0-]++""")
_RECORD = 100  # in anything shorter, the id may be the whole of the news
_DIGIT = re.compile("[0-9]")
_PUNCTUATION = bytes(range(48)) + b":;<=>?@[\\]^_`{|}~"
_TO_SPACES = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))


def ordered(text: str) -> str:
    """JSON with its keys sorted and its spacing dropped. Any other text is left as it is."""
    if len(text) > _LONGEST_JSON or not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return _encode_sorted(msgspec.json.decode(text)).decode()
    except (ValueError, RecursionError):
        return text


def abridged(text: str) -> str:
    """A text of bounded length that is the same only for the same text."""
    if len(text) <= 2 * EDGE + 32:
        return text
    return f"{text[:EDGE]} {hash(text)} {text[-EDGE:]}"


def plain_arguments(text: str) -> str:
    """Dates and ids are kept: in arguments they say what is being worked on."""
    text = abridged(ordered(text))
    return _TRACING_ARGUMENT.sub("", text)


def without_comments(arguments: str) -> str:
    """Drops what a model says about its call, if that is not all that the call holds."""
    bare = _COMMENT.sub("", arguments)
    if '"command":' in bare or '"cmd":' in bare:
        bare = _DESCRIPTION.sub("", bare)
    return bare if '":' in bare else arguments


def plain_result(text: str) -> tuple[str, int]:
    """A result's two ends without times and request ids, and a digest of all of it."""
    text = ordered(text)
    if len(text) <= 2 * EDGE:
        plain = _without_noise(text)
        return plain, hash(plain)
    head, tail = _without_noise(text[:EDGE]), _without_noise(text[-EDGE:])
    return f"{head} {tail}", hash(f"{head}{text[EDGE:-EDGE]}{tail}")


def thorough_digest(text: str) -> int:
    """Sees through noise in the middle of a long result too, at a higher cost."""
    return hash(_without_noise(ordered(text)))


def differs_by_an_id(plain: str, digest: int) -> bool:
    """Whether this is the result with that digest, but for an id that chance made unlike one."""
    return any(
        hash(_tidied(f"{plain[: found.start()]}{_NOISE}{plain[found.end() :]}")) == digest
        for found in islice(_UNLUCKY_ID.finditer(plain), _MOST_UNLUCKY)
    )


def words(text: str) -> list[bytes]:
    return text.encode(errors="replace").lower().translate(_TO_SPACES).split()


def holds_half(text: str, of: set[bytes]) -> bool:
    """Whether a text has at least half of these words."""
    return 2 * len(of.intersection(words(text))) >= len(of)


def _without_noise(text: str) -> str:
    text = text.lower()
    to_go: list[str] = []
    if _DIGIT.search(text):
        if may_hold_id := _MAY_HOLD_ID.search(text):  # first, or a part may pass for other noise
            masked = _RANDOM_ID.sub(_NOISE, text)
            if not (_NOISE in masked and _ONLY_IDS.search(masked)):
                text = masked
        to_go = [found for each in _TO_GO for found in each.findall(text)]
        text = _TIMES.sub(_NOISE, text)
        if may_hold_id and not any(word in text for word in _OF_SIZES):
            text = _SINCE_EPOCH.sub(_NOISE, text)
    for label, pattern in _LABELLED:
        if label in text:
            text = pattern.sub(label + _NOISE, text)
    if "jsonrpc" in text or (len(text) > _RECORD and len(_OWN_ID.findall(text)) == 1):
        text = _OWN_ID.sub("id" + _NOISE, text, count=1)
    return " ".join([_tidied(text), *to_go])


def _tidied(text: str) -> str:
    """The same whichever pattern found the noise, and in however many pieces."""
    if _NOISE not in text:
        return text
    first, *between, last = text.split(_NOISE)
    kept = filter(None, [each.rstrip(_LEADS_TO_NOISE) for each in between])
    return _NOISE.join([first.rstrip(_LEADS_TO_NOISE), *kept, last])
