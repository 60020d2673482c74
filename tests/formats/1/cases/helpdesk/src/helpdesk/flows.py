"""What the helpdesk runs after its migration."""

from contextlib import suppress

from semantic_kernel.exceptions import KernelInvokeException
from semantic_kernel.functions import kernel_function

PLAN_VERSION = 'version="2"'
TRIES = 3


class Hours:
    @kernel_function
    def promise(self, input: str, hours: int) -> str:
        return f"{input}, and we will answer within {hours} hours"


async def _call(kernel, function, **arguments):
    plugin, _, name = function.partition("-")
    return str(await kernel.invoke(plugin_name=plugin, function_name=name, **arguments))


async def _open_ticket(kernel, topic, customer):
    for _ in range(TRIES - 1):
        with suppress(KernelInvokeException):
            return await _call(kernel, "Tickets-open", input=topic, customer=customer)
    return await _call(kernel, "Tickets-open", input=topic, customer=customer)


async def open_and_page(kernel, arguments):
    ticket = await _open_ticket(kernel, arguments["input"], arguments["customer"])
    return await _call(kernel, "Mail-page", input=ticket)


async def run_cached_plan(kernel, arguments):
    """Act on a cached plan only if it is of this version, and give up after three looks."""
    for _ in range(TRIES):
        cached = await _call(
            kernel, "Memory-recall", ask=arguments["input"], collection="plans", relevance=0.3
        )
        if PLAN_VERSION in cached:
            return await _open_ticket(kernel, arguments["input"], arguments["customer"])
    return "gave up: the cached plan is stale"
