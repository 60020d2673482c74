"""The floor: the label plan on one side, with no tracing or comparing.

Usage: floor.py old|modern RUNS PLUGIN_FOLDER. With more than one run, each gets a fork.
"""

import asyncio
import gc
import os
import sys

from semantic_kernel import Kernel
from semantic_kernel.functions import KernelArguments

SIDE, RUNS = sys.argv[1], int(sys.argv[2])
PLAN = '<plan><function.Text-upper/><function.Text-tag prefix="id:"/></plan>'
sys.path.insert(0, sys.argv[3])
sys.dont_write_bytecode = True

if SIDE == "old":
    from semantic_kernel.planners.sequential_planner.sequential_planner_parser import (
        SequentialPlanParser,
    )


async def label():
    from text import Text

    kernel = Kernel()
    plugin = kernel.add_plugin(Text(), "Text")
    if SIDE == "old":
        plan = SequentialPlanParser.to_plan_from_xml(PLAN, "label input", kernel)
        result = await plan.invoke(kernel, KernelArguments(input="abc"))
    else:
        upper = await kernel.invoke(plugin["upper"], input="abc")
        result = await kernel.invoke(plugin["tag"], input=str(upper), prefix="id:")
    assert str(result) == "id:ABC"


# The first run also warms the process for the forks.
asyncio.run(label())
gc.freeze()
for _ in range(RUNS - 1):
    if (child := os.fork()) == 0:
        asyncio.run(label())
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
# Python's shutdown is no part of the work.
os._exit(0)
