"""Chooses the command, and turns whatever goes wrong into a message and an exit code."""

import gc
import os
import sys
from typing import NoReturn

from agentguard.errors import AgentGuardError
from agentguard.report.text import announce, write_stderr


def main() -> NoReturn:
    arguments = sys.argv[1:] or ["--help"]
    try:
        if arguments[0] == "run":
            from agentguard.cli.run import run_command

            run_command()
        gc.set_threshold(100_000)  # imports and long lists make many objects, and little garbage
        from agentguard.cli.commands import dispatch

        code = dispatch(arguments)
    except AgentGuardError as error:
        announce(f"error: {error}")
        code = error.exit_code
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        os._exit(141)  # as if by SIGPIPE; a normal exit would try to flush again
    except Exception:
        import traceback

        write_stderr(traceback.format_exc())
        announce("error: agentguard itself failed. Please report the trace above.")
        code = AgentGuardError.exit_code
    gc.freeze()  # or the exit would search them all for cycles
    sys.exit(code or 0)
