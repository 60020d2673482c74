"""The order of concurrent calls is no difference. The order of all others is."""

import textwrap

import pytest

HEADER = """
from asyncio import Event, Lock, Queue
from asyncio import TaskGroup, create_task, gather, shield, sleep, wait, wait_for

async def run(kernel, arguments):
    async def call(name, pause=0):
        await sleep(pause)
        await kernel.invoke(plugin_name="P", function_name="note", input=name)

    async def chain(*names):
        for name in names:
            await call(name)

    async def then(waited, name):
        await waited
        await call(name)

    async def group(*names):
        async with TaskGroup() as tasks:
            for name in names:
                tasks.create_task(call(name))

"""


@pytest.fixture
def swapped(folder):
    """The result of one flow against itself, with the calls X and Y changing places."""
    folder.plugin("def note(self, input: str) -> str: return input")

    def run(body):
        for side, names in (("old", "X, Y = 'ab'"), ("modern", "X, Y = 'ba'")):
            folder.write(f"{side}.py", HEADER + textwrap.indent(f"{names}\n{body}", "    "))
        return folder.result("""
            plugins: {P: "plugin.py:P"}
            flow: {old: "old.py:run", modern: "modern.py:run"}
        """)

    return run


@pytest.mark.parametrize(
    "body",
    [
        "await gather(call(X), call(Y))",
        "await gather(call(X, 0.01), call(Y))",
        "await group(X, Y)",
        "await call('first'); await group(X, Y); await call('last')",
        "await gather(chain(X, X * 2), chain(Y, Y * 2))",
        "await gather(chain('same', X), chain('same', Y))",
        "await gather(group(X, 'c'), group('d', Y))",
        "await wait([create_task(call(X)), create_task(call(Y))])",
        "t = create_task(call('first')); await gather(then(t, X), then(t, Y))",
    ],
)
def test_concurrent_calls_may_come_in_any_order(swapped, body):
    result = swapped(body)
    assert (result.verdict, result.unseen) == ("same", [])


@pytest.mark.parametrize(
    ("make", "wait", "release"),
    [
        ("Event()", "wait()", "set()"),
        ("Queue()", "get()", "put_nowait(0)"),
        ("Lock(); await gate.acquire()", "acquire()", "release()"),
    ],
)
def test_an_order_that_only_a_synchroniser_imposes_is_listed(swapped, make, wait, release):
    body = (
        f"gate = {make}\nasync def first(): await call(X); gate.{release}\n"
        f"await gather(then(gate.{wait}, Y), first())"
    )
    result = swapped(body)
    assert (result.verdict, [item.kind for item in result.unseen]) == ("same", ["order"])


def test_steps_that_the_port_runs_at_once_are_listed(swapped):
    result = swapped("await (chain(X, Y) if X == 'a' else gather(call(X), call(Y)))")
    assert (result.verdict, [item.kind for item in result.unseen]) == ("same", ["order"])


@pytest.mark.parametrize(
    "body",
    [
        "await chain(X, Y)",
        "await wait_for(call(X), 9); await wait_for(call(Y), 9)",
        "await create_task(call(X)); await create_task(call(Y))",
        "await shield(call(X)); await call(Y)",
        "await create_task(chain(X, Y))",
        "await gather(chain(X, Y), call('c'))",
        "await call(X); await gather(call('c'), call('d')); await call(Y)",
        "await gather(call(X), call('c')); await call(Y)",
        "await call(X); await group(Y, 'c')",
        "await group(X, 'c'); await group(Y, 'd')",
        "await create_task(then(create_task(call(X)), Y))",
        "t = create_task(call(X, 0.01)); await create_task(then(t, Y))",
        "t = create_task(call(X, 0.01)); await create_task(then(wait([t]), Y))",
    ],
)
def test_calls_that_wait_for_each_other_may_not(swapped, body):
    result = swapped(body)
    assert (result.verdict, result.causes()) == ("diverged", ["flow-differs"])


def test_concurrency_does_not_hide_another_argument(swapped):
    received, value = swapped("await gather(call(X), call(Y), call(X * 2))").differences
    assert (received.old, received.modern, value.cause) == ("aa", "bb", "knock-on")
