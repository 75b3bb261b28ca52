import sys

import smolagents
from library import MAX_STEPS, TASK, read_page

kind = {"tools": smolagents.ToolCallingAgent, "code": smolagents.CodeAgent}[sys.argv[1]]
reader = kind(
    tools=[smolagents.tool(read_page)],
    model=smolagents.OpenAIModel("gpt-6.2-sol"),
    max_steps=MAX_STEPS,
    verbosity_level=smolagents.LogLevel.OFF,
)
print(reader.run(TASK))
