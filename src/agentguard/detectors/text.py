"""Reads arguments and results: what in them is noise, and whether they tell of a failure."""

import re

import msgspec

# Only this much of each end of a text is read. The middle is hashed as it is, so that a change
# there is never missed.
EDGE = 2048
_LONGEST_JSON = 65_536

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
      | \d{{7}}[t_-]\d{{6}}                                       # 20270104T131124
      | (?:(?<=at\ \d)|(?<=of\ \d))\d?:\d\d                       # at 13:11
      | (?<=0)x[0-9a-f]{{8,16}}\b                                 # an address in memory
      | (?<![a-z_]\d)(?<!eta\W\d)(?<!eta\W\W\d)(?:\d*+(?:\.\d++)?\ ?{_UNIT}\ ?){{1,3}}\b
        (?!\ ?(?:left|remaining))                                 # time taken, not time to go
    )""",
    re.VERBOSE | re.ASCII,
)
_SINCE_EPOCH = re.compile(r"1(?<![0-9.]1)[6-9][0-9]{8}(?:[0-9]{3}){0,3}(?:\.[0-9]++)?(?![0-9])")
_OF_SIZES = ("byte", "size", "loaded", "written")  # 1.7 GB looks like a time since the epoch
_RANDOM_ID = re.compile(
    r"""(?<![a-z0-9])(?=[a-z0-9]{8})(?:
        [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | (?=[a-f]*+\d)(?=\d*+[a-f])[0-9a-f]{8,32}
      | (?=[a-z]*+\d++[a-z]++\d|\d++[a-z]++\d)[a-z0-9]{12,32}
    )(?![a-z0-9])(?!>>)""",
    re.VERBOSE | re.ASCII,
)
_MAY_HOLD_ID = re.compile(r"[0-9](?:[a-z0-9]{4}|(?<=[a-z0-9]{5}))")  # far quicker to search for
_IS = r"""[\\"']{0,2} ?[:=#]? ?[\\"'#]{0,2}"""
_ID = rf"[ _-]?(?:id|key)\b{_IS}[\w+/=.:-]++"
_NUMBER = rf"(?:_[a-z]{{1,7}})?{_IS}\d[\w.]*+"
# Noise that is known by the word before it. A pattern each is far quicker than one for all.
_LABELLED = {
    label: re.compile(f"{label}(?<![a-z]{label})(?:{value})")
    for label, value in {
        "req": rf"(?:uest)?{_ID}|[_-](?:[a-z]*+\d|[a-z]{{16}})[\w-]*+|uest ?[#:=] ?\d++",
        "ref": r"(?:erence)?(?: ?[#:=] ?| (?=[a-z]*+\d))[\w-]++",
        "nonce": rf"{_IS}[\w+/=-]++",
        "retr": rf"(?:y|ies){_NUMBER}",
        **dict.fromkeys(("trace", "span", "correlation", "ray", "invocation", "call"), _ID),
        **dict.fromkeys(("attempt", "pid", "elapsed", "took", "duration", "latency"), _NUMBER),
        **dict.fromkeys(('"ts', "time", "uptime"), f"(?:stamp)?{_NUMBER}"),
    }.items()
}
_TRACING_ARGUMENT = re.compile(
    r""""(?:(?:req(?:uest)?|trace|span|correlation|idempotency)[_-]?(?:[iI][dD]|[kK]ey)|nonce)":"""
    r"""(?:"[^"]*+"|\d++)"""
)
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


def plain_result(text: str) -> tuple[str, int]:
    """A result's two ends without times and request ids, and a digest of all of it."""
    text = ordered(text)
    if len(text) <= 2 * EDGE:
        plain = _without_noise(text)
        return plain, hash(plain)
    head, tail = _without_noise(text[:EDGE]), _without_noise(text[-EDGE:])
    return f"{head} {tail}", hash(f"{head}{text[EDGE:-EDGE]}{tail}")


def words(text: str) -> list[bytes]:
    return text.encode(errors="replace").lower().translate(_TO_SPACES).split()


def _without_noise(text: str) -> str:
    text = text.lower()
    has_digits = _DIGIT.search(text)
    if has_digits:
        text = _TIMES.sub("#", text)
    for label in _LABELLED:
        if label in text:
            text = _LABELLED[label].sub(f"{label}#", text)
    if has_digits and _MAY_HOLD_ID.search(text):
        text = _RANDOM_ID.sub("#", text)
        if not any(word in text for word in _OF_SIZES):
            text = _SINCE_EPOCH.sub("#", text)
    return text
