"""Picks a gift for a hobby, and writes its card."""

import asyncio
import os
import sys

import semantic_kernel as sk
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.planning import SequentialPlanner
from shelf import Shelf


async def main(hobby):
    kernel = sk.Kernel()
    key = os.environ["OPENAI_API_KEY"]
    kernel.add_chat_service("chat", OpenAIChatCompletion("gpt-4o-mini", key))
    kernel.import_plugin(Shelf(), "Shelf")
    kernel.import_semantic_plugin_from_directory("prompts", "Writer")

    plan = await SequentialPlanner(kernel).create_plan("Pick a gift and write a card")
    card = await plan.invoke(hobby)
    print(card.result)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
