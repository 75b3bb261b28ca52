"""`agentguard replay`."""

from pathlib import Path
from typing import Annotated

import typer

from agentguard.errors import TranscriptError
from agentguard.record import EXIT_CODES, StopReason


def replay_command(
    file: Annotated[
        Path,
        typer.Argument(
            help='JSON Lines of {"id", "messages"} in OpenAI chat form, or one JSON array of'
            " messages. May be gzipped.",
            metavar="FILE",
            readable=False,
        ),
    ],
    json: Annotated[bool, typer.Option("--json", help="Print a JSON line for each.")] = False,
    on_loop: Annotated[
        str | None, typer.Option(metavar="MODE", help="stop (default), strict, warn or off.")
    ] = None,
    allow_repeat: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="Let this tool repeat, as in polling.")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="PATH", help="Default: agentguard.toml.")
    ] = None,
) -> None:
    """Run the loop detectors over saved transcripts. Exits 122 if any would be stopped."""
    from agentguard.config import load_settings
    from agentguard.detectors import LoopWatch
    from agentguard.replay import read_transcripts, replay
    from agentguard.replay.printing import Printer

    flags = {"on-loop": on_loop, "allow-repeat": allow_repeat, "config": config}
    settings = load_settings(flags).loops
    try:
        stream = file.open("rb")
    except OSError as error:
        raise TranscriptError(f"cannot read {file}: {error.strerror}") from None
    with stream, Printer(stream, str(file), as_json=json) as printer:
        for transcript in read_transcripts(stream, file.name):
            if isinstance(transcript, TranscriptError):
                printer.problem(transcript)
            else:
                printer.result(replay(transcript, LoopWatch(settings)))
    printer.summary()
    if printer.stopped:
        raise typer.Exit(EXIT_CODES[StopReason.LOOP])
    if printer.problems:
        raise typer.Exit(TranscriptError.exit_code)
