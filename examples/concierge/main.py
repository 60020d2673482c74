"""Answers a hotel's guest, with the help of the list of free rooms."""

import asyncio
import sys
from typing import Annotated

from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.functions import kernel_function

FREE = {"Friday": {"single": 2, "suite": None}, "Sunday": {"single": 9, "suite": 1}}


class Rooms:
    @kernel_function(description="How many rooms of each kind are free")
    def free(self, night: Annotated[str, "A day of the week"]) -> dict:
        return FREE[night]


async def main(nights):
    agent = ChatCompletionAgent(
        service=OpenAIChatCompletion(ai_model_id="gpt-4o-mini"),
        name="Concierge",
        instructions="Help the guest to find a room.",
        plugins=[Rooms()],
    )
    thread = None
    for night in nights:
        reply = await agent.get_response(messages=f"Is there a room on {night}", thread=thread)
        thread = reply.thread
        print(reply)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
