"""One small agent for each route. The first argument names the function to run."""

import io
import json
import os
import wave

from library import TASK, read_page, run_named

URL = os.environ["ANTHROPIC_BASE_URL"]
CLAUDE = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
QUESTION = [{"role": "user", "content": TASK}]


def bedrock():
    import boto3

    return boto3.client("bedrock-runtime", endpoint_url=URL)


def converse(cap=4000):
    client, history = bedrock(), [{"role": "user", "content": [{"text": TASK}]}]
    while True:
        reply = client.converse(
            modelId="amazon.nova-pro-v1:0",
            messages=history,
            inferenceConfig={"maxTokens": int(cap)},
        )
        print(reply["output"], reply["stopReason"])
        message = reply["output"]["message"]
        if not (use := message["content"][0].get("toolUse")):
            return
        result = {"toolUseId": use["toolUseId"], "content": [{"text": read_page(**use["input"])}]}
        history += [message, {"role": "user", "content": [{"toolResult": result}]}]


def converse_stream():
    question = [{"role": "user", "content": [{"text": TASK}]}]
    print(*bedrock().converse_stream(modelId="amazon.nova-pro-v1:0", messages=question)["stream"])


def converse_refused():
    from botocore.exceptions import ClientError

    try:
        converse()
    except ClientError as error:
        print(type(error).__name__, error, error.response["ResponseMetadata"]["RetryAttempts"])


def invoke_model():
    client, body = bedrock(), json.dumps({"max_tokens": 1000, "messages": QUESTION})
    print(client.invoke_model(modelId=CLAUDE, body=body)["body"].read())
    print(*client.invoke_model_with_response_stream(modelId=CLAUDE, body=body)["body"])


def invoke_mistral():
    """Its usage is in the reply's headers alone."""
    body = json.dumps({"max_tokens": 1000, "prompt": TASK})
    reply = bedrock().invoke_model(modelId="mistral.mistral-large-2402-v1:0", body=body)
    print(json.load(reply["body"]))


async def bedrock_async():
    from aiobotocore.session import get_session

    question = [{"role": "user", "content": [{"text": TASK}]}]
    request = {"modelId": "amazon.nova-pro-v1:0", "messages": question}
    body = json.dumps({"max_tokens": 1000, "messages": QUESTION})
    async with get_session().create_client("bedrock-runtime", endpoint_url=URL) as client:
        print((await client.converse(**request))["output"])
        print([event async for event in (await client.converse_stream(**request))["stream"]])
        async with (await client.invoke_model(modelId=CLAUDE, body=body))["body"] as reply:
            print(await reply.read())


def ask_claude(client, model, cap):
    request = {"model": model, "max_tokens": int(cap), "messages": QUESTION, "timeout": 60}
    print(client.messages.create(**request).content, flush=True)
    with client.messages.stream(**request) as stream:
        print(stream.get_final_message().stop_reason, flush=True)


def anthropic_bedrock(cap=1000):
    import anthropic

    ask_claude(anthropic.AnthropicBedrock(base_url=URL, aws_region="us-east-1"), CLAUDE, cap)


def anthropic_vertex(cap=1000):
    import anthropic

    project = {"region": "global", "project_id": "project", "access_token": "dummy-token"}
    client = anthropic.AnthropicVertex(base_url=f"{URL}/v1", **project)
    ask_claude(client, "claude-sonnet-4-5@20250929", cap)


def gemini_vertex():
    from google import genai
    from google.oauth2.credentials import Credentials

    client = genai.Client(
        vertexai=True,
        project="project",
        location="global",
        credentials=Credentials("dummy-token"),
        http_options={"base_url": URL},
    )
    request = {"model": "gemini-4-argon", "contents": TASK}
    print(client.models.generate_content(**request).text, flush=True)
    for chunk in client.models.generate_content_stream(**request):
        print(chunk.candidates[0].finish_reason, flush=True)


def interactions():
    from google import genai

    client, request = genai.Client(), {"model": "gemini-4-argon", "input": TASK}
    print(client.interactions.create(**request).status, flush=True)
    for event in client.interactions.create(**request, stream=True):
        print(event.event_type, getattr(getattr(event, "interaction", None), "status", ""))


def background(how):
    import openai

    responses = openai.OpenAI().responses
    request = {"model": "gpt-6.2-sol", "input": TASK, "background": True}
    if how == "resumed":
        with responses.create(**request, stream=True) as stream:
            response = next(stream).response
    else:
        response = responses.create(**request)
    for _ in range(0 if how == "forgotten" else 3):
        if how == "polled":
            print(responses.retrieve(response.id).status)
        else:
            print(*(event.type for event in responses.retrieve(response.id, stream=True)))


def ollama_chat(how):
    import ollama

    client, history = ollama.Client(URL), list(QUESTION)
    while True:
        reply = client.chat("qwen3", history, tools=[read_page], stream=how == "stream")
        message = (list(reply)[0] if how == "stream" else reply).message  # noqa: RUF015
        if not message.tool_calls:
            print(message.content)
            return
        page = read_page(**message.tool_calls[0].function.arguments)
        history += [message, {"role": "tool", "tool_name": "read_page", "content": page}]


def images(count=1):
    import openai

    client = openai.OpenAI()
    for number in range(int(count)):
        image = client.images.generate(model="gpt-image-1", prompt=f"Bell {number}").data[0]
        print(len(image.b64_json))


def audio():
    import openai

    client, recording = openai.OpenAI(), io.BytesIO()
    print(client.audio.speech.create(model="tts-1", voice="alloy", input=TASK).read().hex())
    with wave.open(recording, "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(bytes(3 * 32_000))
    file = ("silence.wav", recording.getvalue())
    print(client.audio.transcriptions.create(model="whisper-1", file=file).text)


def batch():
    import openai

    job = {"input_file_id": "file-1", "endpoint": "/v1/responses", "completion_window": "24h"}
    print(openai.OpenAI().batches.create(**job).id)


run_named(globals())
