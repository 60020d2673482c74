"""For each cause, a run and two traces that bear it out."""

import json
from dataclasses import replace

from sketches import asked, call, failure, run_of, trace

from plandiff.cases.case import Code, Pause, Reference, Run
from plandiff.cases.tables import Model
from plandiff.plans.edits import reorder
from plandiff.plans.planners import parse_plan
from plandiff.trace import Request, ServiceRequest
from plandiff.worker.wire import OPENAI_URL, ContextUse, SuccessorUsed

A, B, BAD = call("a", "x"), call("b", "y"), call("bad", error=failure())
FAILED = trace(BAD, status="failed", error=failure())


def argument(steps, name, old, modern, before=(), **keys):
    """The last step gets another value for one argument on each side."""
    sides = (
        trace(*before, call("f", "done", **({} if value is ... else {name: value})))
        for value in (old, modern)
    )
    return run_of(*steps, **keys), *sides


def inside(old, modern, **keys):
    return run_of("f", **keys), trace(call("f", "x", more=old)), trace(call("f", "x", more=modern))


def paused(modern, **pause):
    return run_of("a", "b", pause=Pause(1, **pause)), trace(A, B), modern


def rounds(*told, tools=1):
    return [{"round": 1, "told_of_failure": list(told), "tools": tools}]


def early(scene, *contexts):
    """The old side is a release whose steps had these contexts, and whose plans are dotted."""
    run, old, modern = scene
    for step, use in zip(old.steps, contexts, strict=True):
        step.context, step.wrote = use, use.wrote
    plan = parse_plan(run.plan.text.replace("function.P-", "function.P."))
    return replace(run, plan=plan), old.model_copy(update={"sdk": "0.4.3"}), modern


def replied(planner, scene, *steps):
    """The plan is this planner's. Each step is a function's name and its values."""
    run, old, modern = scene
    subtasks = [{"function": f"P.{name}", "args": values} for name, values in steps]
    reply = {"input": "i", "subtasks": subtasks}
    if planner == "action":
        reply = {"plan": {"function": "P.f", "parameters": steps[0][1]}}
    plan = parse_plan(json.dumps(reply, ensure_ascii=False), planner)
    return replace(run, plan=plan, planner=planner), old, modern


def read(**use):
    return ContextUse(has_run=True, **use)


LACKING = trace(status="rejected", error=failure("KernelFunctionNotFoundError"))
NO_FUNCTION = failure("AttributeError", "'NoneType' object has no attribute 'describe'")
NO_WORDS = failure("FunctionExecutionException", "Parameter words is required", sdk_wording=True)
SWAPPED = reorder(run_of("a", "b").plan, [2, 1])
LISTED = [call("a", ["p", "q"], text=text) for text in ("p", "p,q")]
READ = [{"received": {"arguments": {"input": text}}} for text in ("goal", "")]
UNRENDERED = failure("NotImplementedError", "does not support automatic encoding")
RAISED = failure("LookupError", "no such shelf", traceback='  File "app.py", line 4, in run\n')
PAY = {"method": "POST", "url": "https://shop.invalid/pay"}
MAIN = Code(program=Reference("module", "main"))
PROGRAM = Run("run", 1, MAIN, MAIN, None)
USER = {"role": "user", "content": "q"}
CALLING = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "P-a"}}]}
SUCCESSOR = SuccessorUsed("successor 1.0", {})


def chat(*messages, **settings):
    return Request(kind="chat/completions", messages=[USER, *messages], settings=settings)


def told(text, **settings):
    return chat(CALLING, {"role": "tool", "tool_call_id": "1", "content": text}, **settings)


def offering(name):
    return [{"type": "function", "function": {"name": name}}]


def sent_to(address, **settings):
    return chat(**settings).model_copy(update={"destination": {"address": address}})


def moved(old, modern, steps=(A, A), **modern_keys):
    """A program has moved to a successor, and each side makes one call and one request."""
    return (
        PROGRAM,
        trace(steps[0], requests=[old], returned="la", result="la"),
        trace(
            steps[1],
            requests=[modern],
            successor=SUCCESSOR,
            **{"returned": "la", "result": "la"} | modern_keys,
        ),
    )


STREAMED = chat(stream=True).model_copy(update={"chat": [USER], "reply": {"content": "la"}})
ORDERS = [call("a", "x", order=each) for each in ({"$type": "Order", "value": "tea"}, {"k": "tea"})]
IN_A_THREAD = call("a", error=failure("RuntimeError", "no running event loop"))
SCENES = {
    "tool-name": moved(chat(tools=offering("P-sort")), chat(tools=offering("sort"))),
    "tool-result": moved(told("{'a': None}"), told('{"a": null}')),
    "tool-error": moved(told("An error: no"), told("Function failed."), (BAD, BAD)),
    "tool-limit": moved(told("x"), told("x", tools=offering("P-a"))),
    "tool-argument": moved(chat(), chat(), ORDERS),
    "tool-thread": moved(chat(), chat(), (A, IN_A_THREAD)),
    "other-provider": moved(
        sent_to("https://shop.azure.example", **{"api-version": "1"}), sent_to(OPENAI_URL)
    ),
    "stored-conversation": moved(chat(), chat(store=True)),
    "repeated-text": moved(STREAMED, STREAMED, returned="lala", result="lala"),
    "setting-not-found": moved(
        chat(), chat(), status="failed", error=replace(RAISED, type="SettingNotFoundError")
    ),
    "swallowed-error": (run_of("bad", "a"), trace(BAD, A), FAILED),
    "input-ignored": argument(["a", 'f input="own"'], "input", "x", "own", [A]),
    "caller-overrides-plan": argument(['f v="plan"'], "v", "c", "plan", arguments={"v": "c"}),
    "variable-overrides-plan": argument(
        ['a setContextVariable="v"', 'f v="plan"'], "v", "x", "plan", [A]
    ),
    "over-expanded": argument(['f v="$N $N2"'], "v", "7 72", "7 $N2", arguments={"N": "7"}),
    "non-text-variable": (
        run_of('f v="$N"', arguments={"N": 3}),
        trace(status="failed", error=failure("TypeError", "replace() argument 2 must be str")),
        trace(call("f", "x", v="3")),
    ),
    "unexpanded-variable": argument(['f v="$INPUT"'], "v", "$INPUT", "i", arguments={"input": "i"}),
    "input-shadowed": argument(
        ['f v="$INPUT"'], "v", "own", "i", arguments={"input": "i", "INPUT": "own"}
    ),
    "stale-variable": argument(
        ['a setContextVariable="V"', 'f v="$V"'], "v", "first", "x", [A], arguments={"V": "first"}
    ),
    "omitted-as-none": argument(["f"], "v", None, ...),
    "default-applied": argument(["f"], "v", 1, ...),
    "goal-as-input": (
        run_of("e", "f", goal="goal"),
        *(trace(call("e", ""), call("f", "x", more=read)) for read in READ),
    ),
    "skipped-step": argument(
        ["a", "gone", "f"], "input", "", "x", [A], allow_missing_functions=True
    ),
    "list-as-text": (run_of("a"), *map(trace, LISTED)),
    "argument-coercion": inside(*({"given": {"v": "5"}, "received": {"v": v}} for v in ("5", 5))),
    "function-changed": (run_of("a"), trace(A), trace(call("a", "other"))),
    "plugin-load": (run_of("a"), trace(A), trace(status="failed", loaded=False, error=failure())),
    "function-missing": (run_of("a"), trace(A), LACKING),
    "plan-rejected": (run_of("a"), trace(status="rejected", error=failure()), trace(A)),
    "input-passed-on": early((run_of("a"), trace(call("a", text="i")), trace(call("a"))), read()),
    "name-case": early(
        argument(['f input="$n"'], "input", "7", "$n", arguments={"N": "7"}), read()
    ),
    "function-case": early((run_of("A"), trace(A), LACKING), read()),
    "input-by-position": early(
        (
            run_of("f", arguments={"input": "i"}),
            trace(call("f", "x", input="i")),
            trace(
                call("f", error=NO_WORDS, more={"received": None}), status="failed", error=NO_WORDS
            ),
        ),
        read(text_name="words"),
    ),
    "default-required": (
        run_of(flows="="),
        trace(call("f", error=NO_WORDS, more={"received": None}), returned="x"),
        trace(call("f", "x", more={"received": {"words": "hi"}})),
    ),
    "context-write": early(
        argument(['a setContextVariable="v"', "f"], "v", "own", "x", [A]),
        read(wrote={"v": "own"}),
        read(),
    ),
    "unknown-step": early(
        (
            run_of("gone", "a", allow_missing_functions=True),
            trace(status="failed", error=NO_FUNCTION),
            trace(A),
        )
    ),
    "arguments-ignored": replied(
        "basic", argument([], "v", ..., "c", arguments={"v": "c"}), ("f", {})
    ),
    "sticky-arguments": replied(
        "basic", argument([], "v", "own", ..., [A]), ("a", {"v": "own"}), ("f", {})
    ),
    "late-lookup": replied(
        "basic",
        (run_of(), trace(A, status="rejected", error=failure("KeyError")), LACKING),
        ("a", {}),
        ("gone", {}),
    ),
    "garbled-text": replied("basic", argument([], "v", "Ã©", "é"), ("f", {"v": "é"})),
    "values-as-text": replied("action", argument([], "v", ..., 0), ("f", {"v": 0})),
    "caller-replaces-plan": replied(
        "action", argument([], "v", ..., "plan", arguments={"w": "c"}), ("f", {"v": "plan"})
    ),
    "flow-differs": (run_of("a", flows="m"), trace(A), trace(B, A)),
    "retry-loop": (run_of(flows="om"), trace(*[BAD] * 5, A), trace(A)),
    "consumed-plan": (run_of(flows="om"), trace(A, consumed_after=[1]), trace(A, A)),
    "prompt-changed": inside(asked("one"), asked("two")),
    "request-count": inside(asked("q"), {"requests": asked("q")["requests"] * 3}),
    "test-outcome": (PROGRAM, *(trace(A, tests={"t": end}) for end in ("passed", "failed"))),
    "template-escaping": inside(*({"calls": [call("g", v=text)]} for text in ("&", "&amp;"))),
    "template-argument": inside({}, {"error": UNRENDERED}),
    "reply-without-usage": inside(
        asked("q") | {"error": failure()}, asked("q"), model=Model(usage=False)
    ),
    "model-settings": inside(asked("q", max_tokens=256), asked("q")),
    "tool-schema": inside(
        *(asked("q", tools=[{"name": "f", "description": d}]) for d in ("sort", "tidy"))
    ),
    "model-destination": inside(
        *(
            {"requests": [Request(kind="completions", messages="q", destination={"address": url})]}
            for url in ("https://gateway.example/v1", "https://api.openai.com/v1")
        )
    ),
    "request-changed": inside(
        *({"http": [ServiceRequest(request=PAY | {"json": {"amount": n}})]} for n in (5, 99))
    ),
    "side-effect": (run_of("a"), *(trace(A, effects={"files": {"f": n}}) for n in "12")),
    "step-cap": (
        run_of("a", "b", target="function-calling"),
        trace(A, B),
        trace(A, events=rounds(tools=0)),
    ),
    "retried-step": (
        run_of("bad", target="agentscope"),
        FAILED,
        trace(
            *[BAD] * 3,
            status="failed",
            error=failure(),
            events=[{"event": "SOP_STEP_STARTED", "attempt": 3}],
        ),
    ),
    "error-sent-to-model": (
        run_of("bad", "a", target="function-calling"),
        trace(BAD, A),
        trace(BAD, events=rounds("P-bad")),
    ),
    "parked-step": paused(trace(A, resumed_after=1), answer="deny"),
    "resume-refused": paused(
        trace(A, status="failed", error=failure(), resumed_after=1), plan=SWAPPED
    ),
    "stale-state": paused(trace(A, B, resumed_after=1), plan=SWAPPED),
    "driver-failed": (run_of(flows="om"), trace(status="failed", error=RAISED), trace(A)),
    "sdk-changed": (
        run_of(flows="="),
        trace(A, sdk="1.0"),
        trace(status="failed", sdk="2.0", error=replace(RAISED, sdk_call="Kernel.clone")),
    ),
    "program-output": (PROGRAM, trace(A, returned="Total: 5\n"), trace(A, returned="Total: 7\n")),
    "program-failed": (PROGRAM, trace(A), trace(A, status="failed", error=RAISED)),
    "unstable": (run_of("a"), [trace(A), trace(call("a", "other"))], [trace(A)] * 2),
    "unknown": (run_of("a"), trace(A), trace(A, returned="other")),
}
