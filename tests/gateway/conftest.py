import pytest
from support.gateway import Recorder


@pytest.fixture
def recorder():
    with Recorder() as running:
        yield running


@pytest.fixture
def guard(guard):
    """Whatever a fault might send to a default host ends at a proxy of ours, and fails the test."""
    with Recorder() as fence:
        guard.env["HTTPS_PROXY"] = fence.url
        yield guard
    assert [seen.target for seen in fence.seen if not seen.target.startswith("127.0.0.1:")] == []


@pytest.fixture
def open_run(guard):
    """Starts a run that only waits, and gives it with its addresses, for the test to call."""

    def start(options="", **keywords):
        script = 'echo "$OPENAI_BASE_URL $ANTHROPIC_BASE_URL $GOOGLE_GEMINI_BASE_URL ready"'
        lasting = f"trap '' TERM; {script}; until [ -e done ]; do sleep 0.05; done"
        running = guard.start(options, ["sh", "-c", lasting], **keywords)
        running.wait_for("ready")
        running.openai, running.anthropic, running.gemini, _ = running.stdout.split()

        def finish():
            (guard.cwd / "done").touch()
            return running.wait()

        running.finish = finish
        return running

    return start
