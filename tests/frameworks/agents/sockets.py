"""Agents that use a WebSocket. The first argument names the function to run."""

import base64
import json
import os

import openai
from library import TASK, read_page, run_named

MODEL = "gpt-6.2-sol"
LAST = ("response.completed", "response.incomplete", "response.done", "error")
URL = os.environ["OPENAI_BASE_URL"].replace("http", "ws", 1)


def last_event(connection):
    while (event := connection.recv()).type not in LAST:
        pass
    print(event.type, getattr(getattr(event, "response", None), "status", ""), flush=True)
    return event


def results(response):
    calls = [item for item in response.output if item.type == "function_call"]
    pages = {call.call_id: read_page(**json.loads(call.arguments)) for call in calls}
    return [{"type": "function_call_output", "call_id": i, "output": p} for i, p in pages.items()]


def responses():
    with openai.OpenAI().responses.connect() as connection:
        turn = {"input": TASK}
        while turn["input"]:
            connection.response.create(model=MODEL, **turn)
            response = last_event(connection).response
            turn = {"input": results(response), "previous_response_id": response.id}
        print(response.output_text)


async def responses_async():
    async with openai.AsyncOpenAI().responses.connect() as connection:
        await connection.response.create(model=MODEL, input=TASK)
        async for event in connection:
            print(event.type, flush=True)
            if event.type in LAST:
                if not (outputs := results(event.response)):
                    print(event.response.output_text)
                    return
                await connection.response.create(
                    model=MODEL, input=outputs, previous_response_id=event.response.id
                )


def realtime(**session):
    with openai.OpenAI().realtime.connect(model="gpt-realtime") as connection:
        connection.session.update(session={"instructions": "Be brief.", **session})
        items = [{"type": "message", "role": "user", "content": [{"text": TASK}]}]
        while items:
            for item in items:
                connection.conversation.item.create(item=item)
            connection.response.create()
            response = last_event(connection).response
            items = results(response)
        print(response.output[0].content[0].transcript)


async def voice(turns):
    """It only ever sends audio. The server begins each response."""
    heard = {"input": {"transcription": {"model": "gpt-4o-mini-transcribe"}}}
    async with openai.AsyncOpenAI().realtime.connect(model="gpt-realtime") as connection:
        await connection.session.update(session={"audio": heard})
        for _ in range(int(turns)):
            for _ in range(10):
                await connection.input_audio_buffer.append(
                    audio=base64.b64encode(bytes(4800)).decode()
                )
            while (event := await connection.recv()).type not in LAST:
                pass
            print(event.response.status, flush=True)


def sends_ahead(lane="", cap=None):
    with openai.OpenAI().responses.connect() as connection:
        for number in range(4):
            extra = {"stream_id": f"{lane}{number}", "max_output_tokens": int(cap)} if lane else {}
            connection.response.create(model=MODEL, input=f"Question {number}", **extra)
        for _ in range(4):
            print(last_event(connection).response.output_text)


async def sends_ahead_async():
    async with openai.AsyncOpenAI().responses.connect() as connection:
        for number in range(4):
            await connection.response.create(model=MODEL, input=f"Question {number}")
        for _ in range(4):
            while (event := await connection.recv()).type not in LAST:
                pass
            print(event.response.output_text)


def creation():
    return json.dumps({"type": "response.create", "model": MODEL, "input": TASK})


def in_fragments():
    from websockets.sync.client import connect

    with connect(f"{URL}/responses") as connection:
        try:
            connection.recv(0.01)
        except TimeoutError as error:
            print(error)
        connection.send([creation()[:20], creation()[20:]])
        while (kind := json.loads("".join(connection.recv_streaming()))["type"]) not in LAST:
            pass
        print(kind)
    print(list(connection))


async def legacy():
    from websockets.legacy.client import connect

    async with connect(f"{URL}/responses") as connection:
        await connection.send(creation())
        while (kind := json.loads(await connection.recv())["type"]) not in LAST:
            pass
        print(kind)


async def on_aiohttp():
    import aiohttp

    async with aiohttp.ClientSession() as session, session.ws_connect(f"{URL}/responses") as socket:
        try:
            await socket.receive(0.01)
        except TimeoutError:
            print("nothing yet")
        await socket.send_json(json.loads(creation()))
        async for message in socket:
            if (kind := message.json()["type"]) in LAST:
                print(kind)
                await socket.close()


if __name__ == "__main__":
    run_named(globals())
