"""Every cause, with what it means and what to do about it. docs/causes.md has the long form."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    meaning: str
    remedy: str
    # Whether it is a quirk of the old executor, which a flow can keep.
    is_quirk: bool = False


def _quirk(meaning: str, remedy: str) -> Cause:
    return Cause(meaning, remedy, is_quirk=True)


CAUSES = {
    "swallowed-error": _quirk(
        "a step failed on both sides; the old plan went on and the flow stopped",
        "decide whether the later steps should run; if so, catch the error in the flow",
    ),
    "input-ignored": _quirk(
        "the old executor dropped a step's `input` attribute",
        "remove the attribute if the step before's text is what the step should get",
    ),
    "caller-overrides-plan": _quirk(
        "a caller's argument beat the attribute of the same name",
        "rename the caller's argument, or remove the attribute if the caller should win",
    ),
    "variable-overrides-plan": _quirk(
        "a saved variable beat the attribute of the same name",
        "rename the variable, or write $NAME in the attribute if the variable should win",
    ),
    "over-expanded": _quirk(
        "the old executor expanded part of a longer name, or text that was already expanded",
        "give variables names that do not begin with one another",
    ),
    "non-text-variable": _quirk(
        "the old executor failed on a $NAME whose value is not a string",
        "pass the argument as text, or take the flow's behaviour, which does not fail",
    ),
    "unexpanded-variable": _quirk(
        "a $NAME reached the old function as literal text",
        "write $input for $INPUT; the old executor expands nothing in `input` itself",
    ),
    "input-shadowed": _quirk(
        "the old executor took $INPUT from a variable named INPUT, not from the step before",
        "rename that variable or argument",
    ),
    "stale-variable": _quirk(
        "a variable already had a value, and the old executor kept that",
        "save each step's text under a name of its own",
    ),
    "omitted-as-none": _quirk(
        'a parameter that nothing supplied arrived as None or "None"',
        "supply the argument in the plan, or give the parameter a default",
    ),
    "default-applied": _quirk(
        "the old side passed a parameter's default, so it was coerced or beat the goal",
        "write the default in the parameter's own type, or supply the argument",
    ),
    "goal-as-input": _quirk(
        "the input was empty, and the old executor put the goal in its place",
        "declare `input` as a parameter, instead of reading it from `arguments`",
    ),
    "skipped-step": _quirk(
        "an unknown step was allowed, and on the old side it blanked the next input",
        "remove the step from the plan, or register its function",
    ),
    "list-as-text": _quirk(
        "a list became its first item on one side and all items on the other",
        "return the text that the next step needs, instead of a list",
    ),
    "argument-coercion": Cause(
        "the same argument was converted differently, or on one side only",
        "a flow cannot mend this: annotate the parameter as str and convert it in the body",
    ),
    "function-changed": Cause(
        "the same arguments gave another value or error",
        "a flow cannot mend this: give the modern side a plugin that behaves as before",
    ),
    "plugin-load": Cause(
        "the user's code loads on the old side only",
        "port its imports, or name a ported copy with {old: ..., modern: ...}",
    ),
    "function-missing": Cause(
        "the plan names a function that only one side has",
        "register it on both sides, under the same name",
    ),
    "flow-differs": Cause(
        "a hand-written flow makes other calls, passes other arguments or ends otherwise",
        "change the flow to do what the old side does",
    ),
    "retry-loop": Cause(
        "one call repeated with the same arguments and the same error more than three times",
        "raise `retry_limit` if the loop would end; if not, bound the flow's tries",
    ),
    "consumed-plan": Cause(
        "a finished Plan was invoked again, so it ran nothing and returned no text",
        "a flow runs every time that it is called; check that its steps may run twice",
    ),
    "prompt-changed": Cause(
        "the same arguments gave the model other messages",
        "check the new messages; each SDK escapes and splits markup in a prompt its own way",
    ),
    "template-escaping": Cause(
        "a function called from a prompt got its argument HTML-escaped on one side",
        "call the function from the flow, or set allow_dangerously_set_content on the variable",
    ),
    "template-argument": Cause(
        "the modern SDK refuses to render a prompt whose arguments include a list or a dict",
        "pass such arguments as text, or set allow_dangerously_set_content on the prompt",
    ),
    "reply-without-usage": Cause(
        "the old connector fails on a reply that has no token counts",
        "nothing to mend on the modern side, which takes such replies",
    ),
    "model-settings": Cause(
        "the two SDKs send the model different settings",
        "state the settings that matter in each prompt's config",
    ),
    "side-effect": Cause(
        "the calls agree, but the files, memory or observed state do not",
        "compare what each side's code writes; if it is noise, add a `compare` rule",
    ),
    "step-cap": Cause(
        "the runtime's limit on steps or rounds cut the flow short",
        "raise the limit, as the flow from `plandiff migrate --target` does",
    ),
    "retried-step": Cause(
        "the runtime tried a step again, so its side effects happened more than once",
        "allow one attempt, or make the step safe to repeat",
    ),
    "error-sent-to-model": Cause(
        "a step failed, and its error went to the model instead of the caller",
        "end the loop from a filter when a function raises, and raise it to the caller",
    ),
    "parked-step": Cause(
        "the parked step was denied, interrupted or done outside, which the old side cannot do",
        "check that the steps which ran are those that you meant",
    ),
    "resume-refused": Cause(
        "the plan changed during the pause, and the runtime refused the saved state",
        "finish paused runs on the plan that they began with",
    ),
    "stale-state": Cause(
        "the plan changed during the pause, and the runtime took the saved state in silence",
        "save the plan's identity with the state, and refuse another",
    ),
    "unstable": Cause(
        "one side differs from itself when it is run again",
        "fix the time with `clock`, stub what varies, or add a `compare` rule for it",
    ),
    "knock-on": Cause("it follows from an earlier difference", "deal with the earlier one"),
    "unknown": Cause(
        "no rule's evidence holds",
        "read both sides' steps and output with `plandiff explain`",
    ),
}
