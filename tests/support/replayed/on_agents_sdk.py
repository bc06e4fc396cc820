"""An asynchronous agent on the OpenAI Agents SDK, which uses the Responses API."""

import shop

from agents import Agent, Runner, function_tool

TOOLS = [function_tool(shop.order_status), function_tool(shop.refund)]


async def answer(text):
    agent = Agent("shop", instructions=shop.setting("prompt"), model="scripted", tools=TOOLS)
    result = await Runner.run(agent, text)
    return shop.finish(result.final_output)
