"""The provider as a process of its own: `python -m agentguard.demo.serve [MODULE:SCRIPT]`.

It prints its URL, serves until its stdin closes, and gives its bill at `GET /bill`.
"""

import pkgutil
import sys

from agentguard.demo.provider import Provider
from agentguard.demo.script import numbered_answers


def main() -> None:
    script = pkgutil.resolve_name(sys.argv[1]) if sys.argv[1:] else numbered_answers
    with Provider(script, remember=0) as provider:
        print(provider.url, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
