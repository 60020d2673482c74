"""Traces written out by hand, for the pure functions that judge them."""

from pathlib import Path

from plandiff.cases.case import Case, Code, Reference, Run
from plandiff.cases.project import Project
from plandiff.compare.verdict import judge
from plandiff.plans.planners import parse_plan
from plandiff.trace import Call, Request, Trace
from plandiff.worker.wire import Failure


def call(name, value=None, /, *, error=None, text=None, more=None, **given):
    """A call of `P-name` that received what it was given."""
    text = text if text is not None or error else str(value or "")
    keys = {"received": given, "given": given, "value": value, "text": text, "error": error}
    return Call(function=f"P-{name}", **keys | (more or {}))


def failure(kind="ValueError", message="no", **more):
    return Failure(type=kind, message=message, **more)


def asked(text, **settings):
    return {"requests": [Request(kind="chat/completions", messages=[text], settings=settings)]}


def trace(*steps, **keys):
    """Of calls that ran in turn. Unless it is told otherwise, it returns the last one's text."""
    steps = [step.model_copy(deep=True) for step in steps]
    number = 0
    for inner in (inner for step in steps for inner in step.walk()):
        inner.number, inner.after, number = number + 1, [number], number + 1
    if keys.setdefault("status", "completed") == "completed":
        keys.setdefault("returned", steps[-1].text or "" if steps else "")
        keys.setdefault("result", str(keys["returned"]))
    return Trace(steps=steps, **{"sdk": "0.9.6b1"} | keys)


def run_of(*steps, flows="", **keys):
    """`flows` has a letter for each side that has one: `om`, `m`, or `=` if they share it."""
    plan = parse_plan(f"<plan>{''.join(f'<function.P-{step}/>' for step in steps)}</plan>")
    old, modern = (
        Code(flow=Reference("module", "flows", flows if flows == "=" else letter))
        if {letter, "="} & set(flows)
        else Code()
        for letter in "om"
    )
    return Run("run", 1, old, modern, plan, **keys)


def judged(run, old, modern, acceptance=None):
    olds, moderns = ([side] if isinstance(side, Trace) else side for side in (old, modern))
    return judge(Case(Path("case.yaml"), Project(), (run,)), run, olds, moderns, acceptance)
