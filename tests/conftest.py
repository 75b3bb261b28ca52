import signal
import ssl
from contextlib import closing

import pytest

pytest.register_assert_rewrite("support")

from support import Guard, Provider  # noqa: E402

# A background job or nohup ignores these, and so would every process that the tests signal.
# A handler, unlike an ignored signal, is not passed on to children.
for _number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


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
