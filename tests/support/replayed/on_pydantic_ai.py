"""An asynchronous agent on pydantic-ai."""

import shop
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel

agent = Agent(OpenAIChatModel("scripted"), tools=[shop.order_status, shop.refund])


async def answer(text):
    result = await agent.run(text, instructions=shop.setting("prompt"))
    return shop.finish(result.output)
