"""Explicit `kernel.invoke` calls."""

from plandiff.plans.flows.as_written import translate
from plandiff.plans.targets._target import Target

TARGET = Target(
    translate=lambda plan, goal, allow_missing: translate(plan, goal, allow_missing=allow_missing),
    cannot_resume="a flow of explicit calls has no saved state",
)
