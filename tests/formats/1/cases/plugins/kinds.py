import dataclasses
import datetime
import decimal
import enum
from collections import OrderedDict, defaultdict, deque, namedtuple

import numpy
import pydantic
from semantic_kernel.functions import kernel_function

State = enum.Enum("State", ["OPEN", "PAID"])
Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass
class Line:
    amount: int


class Order(pydantic.BaseModel):
    amount: int
    note: str = ""


class Tree:
    def __init__(self, size, parent=None):
        self.size, self.parent = size, parent
        self.children = [] if parent else [Tree(size, self)]


class Kinds:
    def __init__(self, number):
        self.number = number

    @kernel_function
    def make(self):
        n = self.number
        return [
            *(State(n), Pair(n, 0), Line(n), Order(amount=n), Tree(n), decimal.Decimal(n)),
            *(datetime.datetime(2024, 5, n, tzinfo=datetime.UTC), {n, 10}, {n: "a"}, deque([n])),
            *(OrderedDict({f"key{n}": n}), defaultdict(list, a=[n]), numpy.array([n])),
            Pair(0, 0) if n == 1 else None,
        ]

    @kernel_function
    def large(self):
        return [[self.number, "x" * 300_000]]


async def run(kernel, arguments):
    await kernel.invoke(plugin_name="Kinds", function_name="large")
    made = await kernel.invoke(plugin_name="Kinds", function_name="make")
    return {"state": made.value[0].value}
