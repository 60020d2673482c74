"""The front desk of a library. Usage: main.py lend|fine|reserve SUBJECT READER"""

import asyncio
import os
import sys

import semantic_kernel as sk
from desk import Desk
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion


async def main(command, subject, reader):
    kernel = sk.Kernel()
    key = os.environ["OPENAI_API_KEY"]
    kernel.add_chat_service("chat", OpenAIChatCompletion("gpt-4o-mini", key))
    desk = kernel.import_plugin(Desk(), "Desk")
    letter = kernel.create_semantic_function(
        "Tell {{$reader}} politely: {{$input}}", function_name="letter", max_tokens=80
    )
    variables = sk.ContextVariables(subject, {"reader": reader, "weeks": "2"})
    if command == "lend":
        outcome = await kernel.run(desk["lend"], input_vars=variables)
    elif command == "fine":
        outcome = await kernel.run(desk["fine"], input_vars=variables)
    elif command == "reserve":
        outcome = await kernel.run(desk["reserve"], input_vars=variables)
    else:
        print("There is no command", command)
        return 2
    print(outcome.result)
    news = sk.ContextVariables(outcome.result, {"reader": reader})
    written = await kernel.run(letter, input_vars=news)
    print(f"Dear {reader},", written.result, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
