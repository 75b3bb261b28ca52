import ssl
from contextlib import closing

import pytest

pytest.register_assert_rewrite("support")

from support import Guard, Provider  # noqa: E402


@pytest.fixture
def provider():
    """The loopback provider. Assign to `provider.script` to choose its answers."""
    with Provider() as running:
        yield running


@pytest.fixture
def guard(tmp_path, provider):
    """Runs agentguard with the SDKs pointed at `provider`."""
    with closing(Guard(tmp_path, provider)) as harness:
        yield harness


@pytest.fixture
def tls_provider(tmp_path):
    """A provider behind TLS. Clients must trust the file at its `ca_file`."""
    import trustme

    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Provider(tls=context) as running:
        running.ca_file = tmp_path / "ca.pem"
        authority.cert_pem.write_to_path(running.ca_file)
        yield running
