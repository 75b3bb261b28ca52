"""An agent that calls tools through a real SDK until the model answers in words.

Each class keeps one conversation. `step(run_tool)` makes one model call and is False at the end.
"""

import json

TOOLS = ("search", "read", "status")
SCHEMA = {"type": "object", "properties": {}}
SYSTEM = "You are a careful agent."


class Chat:
    def __init__(self, task, stream=False):
        import openai

        self.client, self.stream = openai.OpenAI(), stream
        self.history = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]

    def step(self, run_tool):
        tools = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in TOOLS]
        request = {"model": "gpt-6.2-sol", "messages": self.history, "tools": tools}
        if self.stream:
            with self.client.chat.completions.stream(**request) as stream:
                reply = stream.get_final_completion().choices[0].message
        else:
            reply = self.client.chat.completions.create(**request).choices[0].message
        self.history.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls or ():
            result = run_tool(call.function.name, json.loads(call.function.arguments))
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return bool(reply.tool_calls)


class Responses(Chat):
    stored = False
    previous = None

    def step(self, run_tool):
        tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOLS]
        request = {"model": "gpt-6.2-sol", "input": self.history, "tools": tools}
        if self.previous:
            request["previous_response_id"] = self.previous
        reply = self.client.responses.create(**request, stream=self.stream)
        if self.stream:
            reply = list(reply)[-1].response
        if self.stored:
            self.previous, self.history = reply.id, []
        else:
            self.history += [item.model_dump(exclude_none=True) for item in reply.output]
        calls = [item for item in reply.output if item.type == "function_call"]
        for call in calls:
            result = run_tool(call.name, json.loads(call.arguments))
            self.history.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
            )
        return bool(calls)


class StoredResponses(Responses):
    stored = True


class Messages:
    def __init__(self, task, stream=False):
        import anthropic

        self.client, self.stream = anthropic.Anthropic(), stream
        self.history = [{"role": "user", "content": task}]

    def step(self, run_tool):
        request = {
            "model": "claude-sonnet-5-6",
            "max_tokens": 1000,
            "system": SYSTEM,
            "messages": self.history,
            "tools": [{"name": name, "input_schema": SCHEMA} for name in TOOLS],
        }
        if self.stream:
            with self.client.messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = self.client.messages.create(**request)
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": run_tool(b.name, b.input)}
            for b in reply.content
            if b.type == "tool_use"
        ]
        self.history.append({"role": "assistant", "content": reply.content})
        self.history.append({"role": "user", "content": results})
        return bool(results)


class Gemini:
    def __init__(self, task, stream=False):
        from google import genai

        self.client, self.stream = genai.Client(), stream
        self.history = [{"role": "user", "parts": [{"text": task}]}]

    def step(self, run_tool):
        tools = [{"function_declarations": [{"name": name} for name in TOOLS]}]
        request = {
            "model": "gemini-4-argon",
            "contents": self.history,
            "config": {"system_instruction": SYSTEM, "tools": tools},
        }
        if self.stream:
            replies = list(self.client.models.generate_content_stream(**request))
        else:
            replies = [self.client.models.generate_content(**request)]
        parts = [part for reply in replies for part in reply.parts or ()]
        results = [
            {
                "function_response": {
                    "name": c.name,
                    "response": {"output": run_tool(c.name, c.args)},
                }
            }
            for c in (part.function_call for part in parts)
            if c
        ]
        self.history += [{"role": "model", "parts": parts}, {"role": "user", "parts": results}]
        return bool(results)


def work(agent, run_tool, most=60):
    for _ in range(most):
        if not agent.step(run_tool):
            break
