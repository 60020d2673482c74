"""This is the default target, whose flow makes an explicit `kernel.invoke` call for each step."""

from plandiff.plans.flows.as_written import translate
from plandiff.plans.targets._target import Target

TARGET = Target(
    translate=translate,
    cannot_resume="a flow of explicit calls has no saved state",
)
