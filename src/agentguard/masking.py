"""Hides secrets in text that is about to be stored or shown."""

import re
from collections.abc import Sequence
from itertools import pairwise

MASK = "***"

# "token" but not "tokens" or "tokenizer", "key" but not "keyword" or "monkey".
_SECRET_NAME = (
    r"(?:(?:api|access|secret|private|auth|account|master|license)[_-]?key|(?<=[_-])key|token"
    r"|secret|password|passwd|passphrase|(?<![a-z])(?:pass|pwd|auth|sig)|credentials?"
    r"|authorization|signature|cookie)"
)
_SECRET_FLAG = rf"--?(?:[\w-]{{0,40}}{_SECRET_NAME}|key)"
_VALUE = r"""(?:\\"[^"\\]*|"(?:[^"\\]|\\.)*|'[^']*|(?:(?:bearer|basic|token) +)?[^\s"'\\&,;}]+)"""

# In each pattern the first group is kept, and the rest of the match is the secret.
_PATTERNS = (
    r"(?s)(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----).*?(?=-----END|\Z)",
    r"(://[^\s/:@]{0,200}:)[^\s/]{1,500}(?=@)",
    r"(://)[\w-]{20,500}(?=@)",
    r"""(?i)(\b(?:cookie|authorization): *(?=\w))[^\n"'\\]+""",
    rf"""(?i)((?:{_SECRET_NAME}|(?<=[?&])key)\\?["']? {{0,3}}[=:] {{0,3}}(?=(\\?["'])?)){_VALUE}""",
    rf"""(?i)((?<![\w-]){_SECRET_FLAG} +(?!-)(?=(\\?["'])?)){_VALUE}""",
    r"((?<![\w-])(?:-u|--user) +[^\s:]{1,200}:)\S+",
    r"(?i)(\bbearer +)[\w.~+/=-]{8,}",
    r"(/agentguard/)[0-9a-f]{32}/\w+/\w+",  # a gateway address spells out its upstream's
    # Keys that say what they are.
    r"(?<![A-Za-z0-9])(sk-|[sr]k_(?:live|test)_|gsk_|xai-|pplx-|tvly-|hf_|r8_|gh[pousr]_|npm_"
    r"|github_pat_|glpat-|pypi-|xox[a-z]-|AIza|ya29\.|A[KS]IA(?=[A-Z0-9]{16})|eyJ)[\w.-]{12,}",
    # Keys that do not: a long run of digits and letters of both cases, or of hexadecimal.
    r"(?<![\w+])()(?=\w*\d\w*\d)(?=\w*[a-z])(?=\w*[A-Z])[A-Za-z0-9+]{32,}",
    r"(?<![\w+])()[0-9a-f]{32}(?!\w)",
)


def mask(text: str) -> str:
    """Replace keys, tokens and passwords in free text, keeping the names that they go by."""
    for pattern in _PATTERNS:
        text = re.sub(pattern, _hide, text)
    return text


def mask_command(argv: Sequence[str]) -> list[str]:
    """Mask a command line, where a secret may also be the argument after its flag."""
    return [_mask_argument(before, argument) for before, argument in pairwise(["", *argv])]


def _mask_argument(before: str, argument: str) -> str:
    if re.fullmatch(_SECRET_FLAG, before, re.IGNORECASE) and not argument.startswith("--"):
        return MASK
    if before in ("-u", "--user") and ":" in argument:
        return f"{argument.partition(':')[0]}:{MASK}"
    # The value of NAME=VALUE runs to the end of the argument, spaces and all.
    if named := re.match(rf"(?:{_SECRET_FLAG}|\w{{0,60}}{_SECRET_NAME})=", argument, re.IGNORECASE):
        return named[0] + MASK
    return mask(argument)


def _hide(match: re.Match[str]) -> str:
    return "".join(match.groups("")) + MASK
