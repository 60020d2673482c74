"""This module defines the arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from plandiff.errors import UsageError
from plandiff.plans.targets import TARGETS

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Case files, or folders of them.")]
CaseFile = Annotated[Path, Argument(metavar="CASE", help="A case file.")]
RunName = Annotated[str | None, Option("--run", metavar="NAME", help="Only the run of this name.")]
Strict = Annotated[bool, Option("--strict", help="Ignore what has been accepted.")]
Unseen = Annotated[
    Literal["note", "fail"] | None,
    Option(help="`fail` fails on what was not compared, and on changed lines that did not run."),
]
MinCoverage = Annotated[
    float | None,
    Option(min=0, max=100, metavar="N", help="Fail if less than N% of the changed lines ran."),
]
Repeat = Annotated[
    int,
    Option(min=1, max=100, metavar="N", help="Run each side N times, to find what is unstable."),
]
JsonFile = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write the whole result as JSON.")
]
Python = Annotated[
    str | None,
    Option(
        metavar="PYTHON", help="Build the environments on this interpreter, a path or a version."
    ),
]
OldSdk = Annotated[
    str | None, Option(metavar="VERSION", help="The old side's SDK, from 0.3.15 up.")
]
ModernSdk = Annotated[
    str | None,
    Option(
        metavar="VERSION", help="The modern side's SDK: 1.0 or later, `latest`, or a successor."
    ),
]
OldRef = Annotated[
    str | None, Option(metavar="COMMIT", help="Take the old side's code from this git commit.")
]
Target = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"The modern side's runtime: {', '.join(TARGETS)}. `run` also takes `all`.",
    ),
]


class OptionGroup:
    """An OptionGroup is a set of options that a command receives as one parameter.

    On the command line, each parameter of the group's constructor is an option of its own. See
    `expand_option_groups`.
    """


@dataclass
class EnvironmentOptions(OptionGroup):
    """These options choose the Python and the SDK releases that the two sides run on."""

    python: Python = None
    old_sdk: OldSdk = None
    modern_sdk: ModernSdk = None


@dataclass
class SideOptions(EnvironmentOptions):
    """These options choose the environments, and the commit that has the old side's code."""

    old_ref: OldRef = None


@dataclass
class FlowOptions(OptionGroup):
    """These options choose the modern side's target, and the quirks that its flow keeps."""

    target: Target = None
    preserve: Annotated[
        bool,
        Option("--preserve", help="Translate what the old executor did, not what the plan says."),
    ] = False
    preserve_only: Annotated[
        list[str] | None,
        Option(metavar="CAUSE", help="Keep only this quirk of the old executor. Repeatable."),
    ] = None

    def quirks(self) -> frozenset[str]:
        """Return the names of the old executor's quirks that a translated flow is to keep.

        --preserve selects every quirk, unless --preserve-only names some. Raise UsageError for a
        name that is not a quirk.
        """
        if not (self.preserve or self.preserve_only):
            return frozenset()
        from plandiff.plans.executors import QUIRKS

        for cause in self.preserve_only or ():
            if cause not in QUIRKS:
                raise UsageError(
                    f"a flow cannot preserve {cause!r}. It can keep: {', '.join(QUIRKS)}"
                )
        return frozenset(self.preserve_only or QUIRKS)


def _is_group(annotation: object) -> bool:
    """Check whether a parameter's annotation is `OptionGroup` or a subclass of it."""
    return OptionGroup in getattr(annotation, "__mro__", ())


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return a wrapper of the command in which each option group is replaced by its parameters.

    typer reads the wrapper's signature. When it is called, the wrapper builds each group from the
    values of that group's options, and passes the groups to the command.
    """
    group_classes: dict[str, Any] = {}
    flat_parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if _is_group(parameter.annotation):
            group_classes[name] = parameter.annotation
            flat_parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            flat_parameters.append(parameter)
    flat_parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in flat_parameters]

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        groups = {}
        for name, group_class in group_classes.items():
            option_names = inspect.signature(group_class).parameters
            groups[name] = group_class(**{option: values.pop(option) for option in option_names})
        command(**values, **groups)

    wrapper.__signature__ = inspect.Signature(flat_parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in flat_parameters}
    return wrapper
