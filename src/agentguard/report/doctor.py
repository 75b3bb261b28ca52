"""What `agentguard doctor` prints."""

from rich.table import Table

from agentguard.doctor import Diagnosis
from agentguard.report.screen import Screen, text


def diagnosis_view(diagnosis: Diagnosis) -> str:
    sdks = [f"{name} {version}: {route}" for name, version, route in diagnosis.sdks]
    upstreams = [f"{provider}: {where}" for provider, where in diagnosis.upstreams]
    sections = {
        "Program": [diagnosis.program],
        "Shim": [diagnosis.shim],
        "SDKs": sdks or ["None found that we know."],
        "Gateway": upstreams or ["Off."],
        "Gap": [f"{diagnosis.gap} With --strict, the run would stop."] if diagnosis.gap else [],
    }
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, lines in sections.items():
        for number, line in enumerate(lines):
            style = "yellow" if label == "Gap" else "dim"
            grid.add_row(text("" if number else label, style), text(line))
    return Screen().render([grid])
