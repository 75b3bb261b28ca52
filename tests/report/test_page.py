import html
import json
import os
import re
import subprocess

import pytest
from store.records import begin, call, end, looping_run
from support import require_program

from agentguard.record import Evidence, Finding, Outcome
from agentguard.report.html import run_html

# Loads the page in a frame, as it is, and writes out what the browser made of it.
PROBE = """<iframe src="page.html" width="{width}" height="900" onload="
  const page = this.contentDocument, view = this.contentWindow;
  const all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  document.body.textContent = JSON.stringify({{
    background: view.getComputedStyle(page.body).backgroundColor,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    active: all('script, img, link, a, iframe, [src], [href]').length,
    title: page.querySelector('h1').innerText,
    headings: all('h2').map(heading => heading.firstChild.textContent.trim()),
    lanes: all('.lane').map(lane => lane.querySelectorAll('i.loop').length),
    capAboveLine: box(all('.cap')[0]).top < box(all('path.line')[0]).top,
    bandOnLoop: Math.abs(box(all('.band')[0]).left - box(all('i.loop')[0]).left) < 1,
  }});"></iframe>"""


def page_of(writer):
    with writer.reading() as run:
        return run_html(run)


@pytest.mark.parametrize(
    ("scheme", "width", "background"),
    [(1, 1100, "rgb(245, 246, 248)"), (0, 380, "rgb(14, 17, 23)")],
    ids=["light-desktop", "dark-phone"],
)
def test_the_page_in_a_browser(tmp_path, scheme, width, background):
    name = '"><img src=x></script>[red]' + "x" * 100
    page = page_of(looping_run(tmp_path, tool=name, model=name, name=name))
    (tmp_path / "page.html").write_text(page)
    (tmp_path / "probe.html").write_text(PROBE.format(width=width))
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    flags += [
        f"--user-data-dir={tmp_path}/profile",
        f"--blink-settings=preferredColorScheme={scheme}",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [require_program("chromium"), *flags, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1])) == {
        "background": background,
        "overflow": 0,
        "active": 0,
        "title": name,
        "headings": [
            "The loop",
            "Worth knowing",
            "Cumulative cost",
            "Calls by conversation",
            "Context growth",
            "Cost by model",
        ],
        "lanes": [0, 0, 9],
        "capAboveLine": True,
        "bandOnLoop": True,
    }
    assert not re.search(r"https?:|url\(|@import", page)


def test_the_page_stays_small_and_keeps_the_repeating_conversation(tmp_path):
    writer = begin(tmp_path)
    for number in range(1, 10_001):
        call(writer, number, conversation=number % 10 if number % 2 else number)
    evidence = (Evidence("poll", "", ""),)
    writer.found(
        Finding(
            "exact-repeat",
            "m",
            conversation=5000,
            first_call=5000,
            last_call=5000,
            evidence=evidence,
        )
    )
    page = page_of(end(writer, after=20_001))
    assert len(page) < 300_000
    assert re.search(r'#5000</b><i class="repeat"', page)


@pytest.mark.parametrize(
    "ending",
    [None, {"outcome": Outcome.FAILED}, {"outcome": Outcome.OPEN}, {"cost": 0}, {"cost": 1}],
)
def test_a_run_with_next_to_nothing_in_it_has_a_page(tmp_path, ending):
    writer = begin(tmp_path, cap=None)
    if ending:
        call(writer, 1, conversation=None, **ending)
    page = page_of(end(writer, after=0))
    assert ("Calls by conversation" in page) is bool(ending)
