import asyncio
import sys

import agents
from library import MAX_STEPS, TASK, read_page

mode = sys.argv[1]
if mode == "chat":
    agents.set_default_openai_api("chat_completions")
if mode == "websocket":
    agents.set_default_openai_responses_transport("websocket")
reader = agents.Agent(name="Reader", model="gpt-6.2-sol", tools=[agents.function_tool(read_page)])


async def main():
    if mode == "responses":
        result = await agents.Runner.run(reader, TASK, max_turns=MAX_STEPS)
    else:
        result = agents.Runner.run_streamed(reader, TASK, max_turns=MAX_STEPS)
        async for event in result.stream_events():
            print(event.type)
    print(result.final_output)


asyncio.run(main())
