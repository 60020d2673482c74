"""Takes a return: works out the refund, has the till pay it, and writes to the customer."""

import asyncio
import json
import os
import sys
import urllib.request

from semantic_kernel import Kernel
from semantic_kernel.connectors.ai.open_ai import (
    OpenAIChatCompletion,
    OpenAIChatPromptExecutionSettings,
)
from semantic_kernel.functions import kernel_function

PRICES = {"kettle": 40, "teapot": 25}


class Desk:
    @kernel_function(description="Work out an item's refund")
    def refund(self, input: str, percent: int) -> str:
        try:
            return str(PRICES[input] * percent // 100)
        except KeyError:
            print(f"No {input} was sold here.")
            return "0"

    @kernel_function(description="Pay an amount back")
    def pay(self, input: str, customer: str) -> str:
        body = json.dumps({"amount": int(input), "to": customer}).encode()
        with urllib.request.urlopen(os.environ["TILL_URL"] + "/refunds", body) as response:
            receipt = json.load(response)["receipt"]
        with open("ledger.txt", "a", encoding="utf-8") as ledger:
            ledger.write(f"{receipt} {input}\n")
        return f"{input} euros"


async def main(item: str) -> None:
    kernel = Kernel()
    kernel.add_service(OpenAIChatCompletion(ai_model_id="gpt-4o"))
    desk = kernel.add_plugin(Desk(), "Desk")
    note = kernel.add_function(
        plugin_name="Writer",
        function_name="note",
        prompt="Tell {{$customer}} that {{$input}} are on their way.",
        prompt_execution_settings=OpenAIChatPromptExecutionSettings(max_tokens=60, temperature=0.3),
    )
    customer = input("Customer: ")
    amount = await kernel.invoke(desk["refund"], input=item, percent=90)
    paid = await kernel.invoke(desk["pay"], input=str(amount), customer=customer)
    print(await kernel.invoke(note, input=str(paid), customer=customer))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
