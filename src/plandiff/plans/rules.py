"""Every rule of `plandiff check`, with its severity and remedy."""

from dataclasses import dataclass

from plandiff.plans.executors import QUIRKS
from plandiff.plans.executors.executor import Severity


@dataclass(frozen=True)
class Rule:
    severity: Severity
    remedy: str


RULES = {name: Rule(*quirk.rule) for name, quirk in QUIRKS.items() if quirk.rule} | {
    "rejected-plan": Rule("error", "Make the plan well-formed XML."),
    "no-steps": Rule("error", "Write each step as <function.Plugin-name/>, inside <plan>."),
    "unknown-function": Rule("error", "Correct the name, or add its plugin to the case."),
    "deprecated-function": Rule("warning", "Call the function that replaces it."),
    "dropped-step": Rule(
        "error",
        "Write each step as <function.Plugin-name/>, directly inside <plan>. "
        "A condition or a loop needs a flow.",
    ),
    "dropped-tag": Rule("warning", "Take the tag out, or make it an XML comment."),
    "unknown-attribute": Rule("error", "Use a parameter's name, or take the attribute out."),
    "undefined-variable": Rule(
        "error", "Save it in an earlier step with setContextVariable, or give it in `arguments`."
    ),
    "indexed-variable": Rule("error", "Add a step that picks the item, and save its text."),
    "variable-set-twice": Rule("warning", "Give each value its own name."),
    "lost-result": Rule("error", "Add a last step that joins the texts which the result needs."),
    "false-is-true": Rule("error", 'Write "" for False, or take a str and parse it.'),
    "unsupplied-parameter": Rule("error", "Set it on the step, or give it in `arguments`."),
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
