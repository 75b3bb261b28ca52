import os

import pytest


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    """No real key or proxy, and none of the user's stored prices."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AGENTGUARD_HOME", str(tmp_path / "agentguard-home"))


@pytest.fixture
def provider(provider, monkeypatch):
    """The loopback provider, with this process's SDKs pointed at it."""
    for name, value in provider.environment.items():
        monkeypatch.setenv(name, value)
    return provider
