import sys

from library import MAX_STEPS, TASK, read_page
from pydantic_ai import Agent, UsageLimits

result = Agent(sys.argv[1], tools=[read_page]).run_sync(
    TASK, usage_limits=UsageLimits(request_limit=MAX_STEPS)
)
print(result.output)
