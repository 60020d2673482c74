"""Each SDK's own semantic memory: what is recalled, and what it holds afterwards."""

from contextlib import closing
from pathlib import Path

from plandiff.cases.loading import load_suite
from plandiff.gate.main import Gate
from plandiff.gate.options import Options

MEMORY = """
    memory:
      plugin: Memory
      records:
        - {id: a, collection: generic, text: refunds take five days}
        - {id: b, collection: generic, text: the shop opens at nine}
"""


def test_the_nearest_record_is_recalled(folder):
    plan = """    plan: <plan><function.Memory-recall ask="refunds take days"/></plan>"""
    result = folder.result(MEMORY + plan)
    assert result.old.result == result.modern.result == "refunds take five days"
    assert result.verdict == "same"


def test_what_the_store_holds_afterwards_is_compared(folder):
    body = """
        async def f(self):
            await self.memory.save_information("generic", "same", "c", description=sk.__file__)
            return "ok"
        __init__ = lambda self, memory: setattr(self, "memory", memory)
    """
    folder.plugin(body, header="import semantic_kernel as sk")
    plan = '    plan: <plan><function.P-f/></plan>\n    plugins: {P: "plugin.py:P"}'
    result = folder.result(MEMORY + plan)
    (difference,) = result.differences
    assert (difference.field, difference.cause) == ("memory", "side-effect")
    assert list(difference.path) == ["generic", "c", "description"]


def test_the_stale_plan_is_retried_on_the_old_side_only(pool):
    (case,) = load_suite([Path(__file__).parents[3] / "cases/helpdesk/stale-plan.yaml"]).cases
    with closing(Gate(pool, Options(strict=True))) as gate:
        (result,) = gate.check([(case, case.runs[0])])
    old, modern = ([step.function for step in t.steps] for t in (result.old, result.modern))
    assert old == ["Memory-recall"] + ["Tickets-escalate"] * 20
    assert modern == ["Memory-recall"] * 3
    assert result.modern.result == "gave up: the cached plan is stale"
    assert (result.verdict, result.causes()[0]) == ("diverged", "retry-loop")
