"""Clients whose model calls can be seen but not read are refused, and only at such a call."""

import pytest
from support import python
from support.checks import assert_finished, assert_stopped, flat

from frameworks.environments import python_with
from frameworks.socket_provider import serving_sockets

pytestmark = [pytest.mark.matrix, pytest.mark.timeout(900)]

GRPC_SERVER = """
    import asyncio, grpc, xai_sdk
    from concurrent.futures import ThreadPoolExecutor

    class Anything(grpc.GenericRpcHandler):
        def service(self, call):
            print(call.method, flush=True)
            return grpc.unary_unary_rpc_method_handler(lambda request, context: b"")

    server = grpc.server(ThreadPoolExecutor(1), [Anything()])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    settings = dict(api_key="dummy-key", api_host=address, use_insecure_channel=True)
    chat = dict(model="grok-4", messages=[xai_sdk.chat.user("Hello")])
"""
GRPC_CLIENTS = {
    "sync": """
    client = xai_sdk.Client(**settings)
    client.models.list_language_models()
    client.chat.create(**chat).sample()
    """,
    "async": """
    async def main():
        client = xai_sdk.AsyncClient(**settings)
        await client.models.list_language_models()
        await client.chat.create(**chat).sample()
    asyncio.run(main())
    """,
}
LISTED, SAMPLED = "/xai_api.Models/ListLanguageModels", "/xai_api.Chat/GetCompletion"


def client(source, *arguments):
    return python(source, *arguments, interpreter=python_with("other-clients"))


@pytest.mark.parametrize("kind", GRPC_CLIENTS)
def test_a_model_call_over_grpc(guard, kind):
    command = client(GRPC_SERVER + GRPC_CLIENTS[kind])
    refused = guard.run("", command)
    assert_stopped(refused, "unmonitored", 121)
    assert refused.stdout.split() == [LISTED]

    allowed = guard.run("--allow-unmetered", command)
    assert_finished(allowed)
    assert allowed.stdout.split() == [LISTED, SAMPLED]
    assert "cannot be metered (gRPC)" in flat(allowed.stderr)


def test_a_model_call_through_websocket_client(guard, provider):
    source = """
        import json, websocket
        request = {"type": "response.create", "model": "gpt-4o", "input": "Hello"}
        for path in ("chat", "responses"):
            connection = websocket.create_connection(f"{sys.argv[1]}/{path}")
            connection.send(json.dumps(request))
            connection.recv()
            print(path, flush=True)
    """
    with serving_sockets(provider) as url:
        result = guard.run("", client(source, url.replace("http", "ws", 1)))
    assert_stopped(result, "unmonitored", 121)
    assert (result.stdout, provider.charges) == ("chat\n", [])
