import sys

from crewai import Agent, Crew, Task
from crewai.tools import tool
from library import MAX_STEPS, TASK, read_page

reader = Agent(
    role="Reader",
    goal="Answer questions about the book.",
    backstory="You read closely.",
    llm=sys.argv[1],
    tools=[tool(read_page)],
    max_iter=MAX_STEPS,
)
task = Task(description=TASK, expected_output="One sentence.", agent=reader)
print(Crew(agents=[reader], tasks=[task]).kickoff().raw)
