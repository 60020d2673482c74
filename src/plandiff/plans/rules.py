"""Every rule, with its severity and remedy. A rule that foretells a cause has that cause's name."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "advice"]


@dataclass(frozen=True)
class Rule:
    severity: Severity
    remedy: str


RULES = {
    "rejected-plan": Rule("error", "Make the plan well-formed XML."),
    "no-steps": Rule("error", "Write each step as <function.Plugin-name/>, inside <plan>."),
    "unknown-function": Rule("error", "Correct the name, or add its plugin to the case."),
    "skipped-step": Rule("warning", "Correct the name, or take the step out."),
    "deprecated-function": Rule("warning", "Call the function that replaces it."),
    "dropped-step": Rule(
        "error",
        "Write each step as <function.Plugin-name/>, directly inside <plan>. "
        "A condition or a loop needs a flow.",
    ),
    "dropped-tag": Rule("warning", "Take the tag out, or make it an XML comment."),
    "unknown-attribute": Rule("error", "Use a parameter's name, or take the attribute out."),
    "input-ignored": Rule(
        "error", "Pass the value in a parameter of another name, or take the attribute out."
    ),
    "undefined-variable": Rule(
        "error", "Save it in an earlier step with setContextVariable, or give it in `arguments`."
    ),
    "unexpanded-variable": Rule(
        "error", "Pass the value in a declared parameter other than `input`."
    ),
    "indexed-variable": Rule("error", "Add a step that picks the item, and save its text."),
    "stale-variable": Rule("error", "Give each value its own name."),
    "variable-set-twice": Rule("warning", "Give each value its own name."),
    "variable-overrides-plan": Rule("error", "Rename the variable."),
    "caller-overrides-plan": Rule("warning", "Take out the attribute or the caller's argument."),
    "lost-result": Rule("error", "Add a last step that joins the texts which the result needs."),
    "false-is-true": Rule("error", 'Write "" for False, or take a str and parse it.'),
    "unsupplied-parameter": Rule("error", "Set it on the step, or give it in `arguments`."),
    "omitted-as-none": Rule("warning", 'Set it on the step, or make its default "".'),
    "lost-value": Rule("warning", "Have the function return text, such as JSON."),
    "plugin-load": Rule("error", "Port the code, or name one for each side with {old:, modern:}."),
    "missing-on-modern": Rule("error", "Add it on the modern side, or give the case a flow."),
    "contract-differs": Rule("warning", "Add a run that shows whether it matters, or align them."),
    "uncalled-differs": Rule("advice", "Add a case for each one that your other plans call."),
    "description-differs": Rule("advice", "Check that a model still picks the same functions."),
    "no-description": Rule("advice", "Say what it does: a model picks functions by description."),
    "nested-parameter": Rule(
        "advice", "Prefer flat parameters, which a model fills more reliably."
    ),
    "too-many-functions": Rule("advice", "Offer a model only the plugins that the task needs."),
    "no-fallback": Rule("advice", "Offer a function to call when no other fits the request."),
}
