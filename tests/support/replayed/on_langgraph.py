"""A synchronous LangGraph agent, whose tools run on a pool of threads."""

import shop
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

TOOLS = [shop.order_status, shop.refund]
model = ChatOpenAI(model="scripted").bind_tools(TOOLS)


def think(state):
    return {"messages": [model.invoke([("system", shop.setting("prompt")), *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node(think)
builder.add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()


def answer(text):
    return shop.finish(graph.invoke({"messages": [("user", text)]})["messages"][-1].content)
