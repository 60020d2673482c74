"""The arguments and options that several commands share."""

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
    Option(help="`fail` makes a run unmet if it did something that was not compared."),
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
    str | None, Option(metavar="VERSION", help="The modern side's SDK, from 1.0 up, or `latest`.")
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


class Group:
    """Options that go together. A command takes one, and its user sees the group's parameters."""


@dataclass
class Environments(Group):
    python: Python = None
    old_sdk: OldSdk = None
    modern_sdk: ModernSdk = None


@dataclass
class Sides(Environments):
    old_ref: OldRef = None


@dataclass
class Flows(Group):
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
    return Group in getattr(annotation, "__mro__", ())


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer is to see it, with each group's parameters in the group's place."""
    own = inspect.signature(command).parameters
    groups = {n: p.annotation for n, p in own.items() if _is_group(p.annotation)}
    parts = {
        n: inspect.signature(groups[n]).parameters if n in groups else {n: p}
        for n, p in own.items()
    }

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        made = {
            n: group(**{key: given.pop(key) for key in parts[n]}) for n, group in groups.items()
        }
        command(**given, **made)

    flat = [p.replace(kind=p.KEYWORD_ONLY) for part in parts.values() for p in part.values()]
    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathered
