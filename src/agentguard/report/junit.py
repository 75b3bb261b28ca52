"""A run as one JUnit test case: it fails on a stop, and is an error if the agent failed."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agentguard.report import words
from agentguard.report.as_json import timestamp
from agentguard.report.github import outputs
from agentguard.report.text import plain
from agentguard.store import StoredRun


def run_junit(run: StoredRun) -> str:
    record = run.record
    problem = "failure" if record.stop else "error" if record.exit_code else None
    seconds = f"{run.duration:.3f}"
    totals = {
        "name": "agentguard",
        "tests": "1",
        "failures": str(int(problem == "failure")),
        "errors": str(int(problem == "error")),
        "time": seconds,
    }
    root = Element("testsuites", totals)
    started = f"{timestamp(record.started):%Y-%m-%dT%H:%M:%S}"  # the schema allows no zone
    suite = SubElement(root, "testsuite", totals, skipped="0", timestamp=started)
    properties = SubElement(suite, "properties")
    for name, value in outputs(run).items():
        SubElement(properties, "property", name=name, value=value)
    title = plain(words.title(record))
    case = SubElement(suite, "testcase", classname="agentguard", name=title, time=seconds)
    if problem:
        message = plain(" ".join(words.verdict(record)))
        kind, advice = (record.stop.reason, record.stop.advice) if record.stop else ("exit", "")
        element = SubElement(case, problem, type=str(kind), message=message)
        element.text = f"{message} {plain(advice)}".strip()
    lines = [words.totals(run)]
    lines += (f"{caveat.label}: {caveat.text}" for caveat in words.caveats(run, most=20))
    # Jenkins and GitLab attach the file that a line names as [[ATTACHMENT|path]].
    SubElement(case, "system-out").text = "\n".join(map(plain, lines)).replace("[[", "[ [")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
