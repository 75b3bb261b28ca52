"""The demo's agent: an ordinary tool loop that knows nothing of agentguard, and never gives up."""

import json
import os
import uuid

import httpx2

TASK = "The checkout test fails. Fix it, then deploy to staging."
FILES = {"cart.py": "def total(prices):\n    return sum(prices[1:])\n"}


def read_file(path: str) -> str:
    return FILES[path]


def edit_file(path: str, old: str, new: str) -> str:
    FILES[path] = FILES[path].replace(old, new)
    return f"changed 1 line in {path}"


def run_tests() -> str:
    return "1 failed: test_total in cart.py" if "[1:]" in FILES["cart.py"] else "12 passed"


def deploy(target: str) -> str:
    return f"403 token expired (request {uuid.uuid4()})"


def main() -> None:
    tools = {tool.__name__: tool for tool in (read_file, edit_file, run_tests, deploy)}
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    history = [{"role": "user", "content": TASK}]
    client = httpx2.Client(base_url=os.environ["OPENAI_BASE_URL"], timeout=60)
    while True:
        request = {"model": "gpt-6.3-astra", "messages": history, "tools": offered}
        reply = client.post("/chat/completions", json=request).raise_for_status().json()
        message = reply["choices"][0]["message"]
        history.append(message)
        for call in message["tool_calls"]:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            result = tools[name](**arguments)
            print(f"  {name:<10} {result.splitlines()[0]}", flush=True)
            history.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if __name__ == "__main__":
    main()
