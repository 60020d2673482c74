"""This module lists the rules of `plandiff check`, and defines the findings that they produce."""

from dataclasses import dataclass, field
from pathlib import Path

from plandiff.cases.nodes import did_you_mean
from plandiff.cases.paths import display_path
from plandiff.cases.project import Project
from plandiff.errors import Mistake, MistakesError, PlandiffError
from plandiff.plans.executors import QUIRKS
from plandiff.plans.executors.executor import Severity


@dataclass(frozen=True)
class Rule:
    """A Rule holds the severity of one kind of finding, and the usual way to fix it."""

    severity: Severity
    remedy: str


# This has every rule by name, including one for each quirk that can be foreseen from a plan.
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


def disabled_rules(project: Project) -> frozenset[str]:
    """Return the rules that the settings switch off. Raise MistakesError for an unknown name."""
    mistakes = []
    for number, name in enumerate(project.disabled_rules, 1):
        if name not in RULES and project.file:
            place = (
                display_path(project.file),
                project.disabled_rules_line,
                f"check.disable[{number}]",
            )
            suggestion = did_you_mean(name, RULES, f"The rules are {', '.join(RULES)}.")
            mistakes.append(Mistake(*place, f"there is no rule {name!r}", suggestion))
    if mistakes:
        raise MistakesError(mistakes)
    return frozenset(project.disabled_rules)


@dataclass(frozen=True)
class Location:
    """A Location is a line in a file, with the column if that is known."""

    file: Path
    line: int
    column: int | None = None

    def __str__(self) -> str:
        return f"{self.file.as_posix()}:{self.line}" + (f":{self.column}" if self.column else "")


@dataclass(frozen=True)
class Finding:
    """A Finding is one thing that a rule found wrong in a plan or a function."""

    rule: str
    # The text of the finding. It has no step number, so that it is the same after a run's edits.
    message: str
    # The line in the plan's text, from 1.
    line: int = 1
    column: int | None = None
    step: int | None = None
    # A remedy that is more exact than the rule's, if there is one.
    own_remedy: str = ""
    # The place in the user's files. The rules see only a plan, so `review` fills this in.
    location: Location = field(default=Location(Path(), 0))

    @property
    def severity(self) -> Severity:
        """Return the severity of the finding's rule."""
        return RULES[self.rule].severity

    @property
    def remedy(self) -> str:
        """Return the finding's own remedy, or else the rule's."""
        return self.own_remedy or RULES[self.rule].remedy


@dataclass
class Review:
    """A Review holds all that `plandiff check` found, and the number of cases that it read."""

    cases: int = 0
    findings: list[Finding] = field(default_factory=list)
    # Each reason why the old side could not load some code, with the first run that uses the code.
    unchecked: dict[str, Location] = field(default_factory=dict)

    def of(self, severity: Severity) -> list[Finding]:
        """Return the findings of the given severity."""
        return [finding for finding in self.findings if finding.severity == severity]

    def exit_code(self) -> int:
        """Return 3 if some code went unchecked, 1 if any finding is an error, and 0 otherwise."""
        if self.unchecked:
            return PlandiffError.exit_code
        return 1 if self.of("error") else 0
