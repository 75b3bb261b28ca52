import sys

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from library import MAX_STEPS, TASK, read_page

MODELS = {
    "responses": lambda: ChatOpenAI(model="gpt-6.2-sol"),
    "chat-stream": lambda: ChatOpenAI(model="gpt-4o", streaming=True),
    "anthropic": lambda: ChatAnthropic(model="claude-sonnet-5-6"),
}
model = MODELS[sys.argv[1]]().bind_tools([read_page])

graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([read_page]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")

state = graph.compile().invoke({"messages": [TASK]}, {"recursion_limit": MAX_STEPS})
for message in state["messages"]:
    print(message.type, message.text, getattr(message, "usage_metadata", None))
