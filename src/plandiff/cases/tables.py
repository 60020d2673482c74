"""The tables of a case that are used in the form in which they are written.

Each is a plain dataclass whose annotations also tell pydantic how to check it, and an editor how
to describe it. The checks apply when a file is loaded, and not when code makes one.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from plandiff.cases.scalars import (
    Count,
    Data,
    ExceptionName,
    Filled,
    FunctionName,
    PluginName,
    Positive,
    Regex,
    Text,
    WrongValueError,
)
from plandiff.worker.wire import Status

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
ONE_OR_MORE = BeforeValidator(
    lambda value: [value] if isinstance(value, str) else value,
    json_schema_input_type=str | list[str],
)


def require_shape(given: Collection[str], shapes: Collection[str], suggestion: str) -> None:
    """Raise unless the `given` keys are exactly those of one shape, such as "insert after"."""
    if set(given) not in [set(shape.split()) for shape in shapes]:
        names = ", ".join(sorted(name.rstrip("_") for name in given))
        problem = f"a key is missing or out of place (given: {names or 'none'})"
        raise WrongValueError(problem, suggestion)


def _about(description: str, **constraints: Any) -> Any:
    return Field(description=description, **constraints)


class Table:
    __pydantic_config__ = STRICT

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]


@dataclass(frozen=True)
class Fault(Table):
    """An error to inject, at a step of the edited plan or in a function."""

    error: Annotated[ExceptionName, _about("A built-in exception, or module:Name.", alias="raise")]
    step: Annotated[Positive | None, _about("The step of the edited plan that fails.")] = None
    function: Annotated[
        FunctionName | None, _about("The function that fails, as Plugin-function.")
    ] = None
    message: Annotated[Text, _about("The exception's message.")] = "injected by plandiff"
    when: Annotated[Literal["before", "after"], _about("after lets the body run first.")] = "before"
    times: Annotated[
        Positive | None, _about("How many calls fail: one for a step, all for a function.")
    ] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        places = "step", "function"
        require_shape(self._given(*places), places, "Give either step or function.")
        return self


@dataclass(frozen=True)
class Expect(Table):
    """What the old side must do. A key that is left out is not checked."""

    status: Annotated[Status | None, _about("How the run ends.")] = None
    result: Annotated[Text | None, _about("The text of the result.")] = None
    steps: Annotated[Count | None, _about("How many steps run.")] = None
    cursor: Annotated[Count | None, _about("The old plan's next step index at the end.")] = None
    failed_steps: Annotated[
        Annotated[tuple[Positive, ...], AfterValidator(lambda steps: tuple(sorted(set(steps))))]
        | None,
        _about("The steps that raise, counting from 1."),
    ] = None

    @field_validator("*")
    @classmethod
    def _has_value(cls, value: object) -> object:
        if value is None:
            suggestion = 'Give it a value, or leave the key out. Empty text is "".'
            raise WrongValueError("this is empty, so it would check nothing", suggestion)
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self == Expect():
            suggestion = "Give status, result, steps, cursor or failed_steps."
            raise WrongValueError("this is empty, so it would check nothing", suggestion)
        return self


@dataclass(frozen=True)
class ToolCall(Table):
    function: Annotated[Filled, _about("The tool's name, as Plugin-function.")]
    arguments: Annotated[
        Data, _about("Its arguments. Text is sent as it is, even if it is not JSON.")
    ] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply(Table):
    """The model's answer to a request in which `match` is found."""

    match: Annotated[Regex, _about("A regular expression to find in the request.")] = ""
    reply: Annotated[Text | None, _about("The model's answer.")] = None
    status: Annotated[int | None, _about("An HTTP error to answer with.", ge=400, le=599)] = None
    times: Annotated[Positive | None, _about("How many requests get this reply.")] = None
    calls: Annotated[
        tuple[ToolCall, ...] | None, _about("Tools to call, if any are on offer.", min_length=1)
    ] = None

    @property
    def named_calls(self) -> list[tuple[str, Any]]:
        """Return the name and the arguments of each tool that is to be called."""
        return [(call.function, call.arguments) for call in self.calls or ()]

    @model_validator(mode="after")
    def _check(self) -> Self:
        shapes = "reply", "calls", "reply calls", "status"
        suggestion = "Give reply, calls or both, or else status."
        require_shape(self._given("reply", "calls", "status"), shapes, suggestion)
        return self


@dataclass(frozen=True)
class Model(Table):
    name: Annotated[Filled, _about("The model's name in requests.")] = "gpt-4o-mini"
    replies: Annotated[
        tuple[Reply, ...], _about("Scripted replies. The first that matches is used.")
    ] = ()
    # Some compatible servers leave the counts out.
    usage: Annotated[bool, _about("Whether replies carry token counts.")] = True
    trim: Annotated[bool, _about("Whether white space around a prompt is no difference.")] = False


@dataclass(frozen=True)
class Record(Table):
    id: Annotated[Filled, _about("The record's key in its collection.")]
    text: Annotated[Text, _about("What is remembered.")]
    collection: Annotated[Filled, _about("The collection that holds it.")] = "generic"
    description: Annotated[Text | None, _about("The record's description.")] = None
    metadata: Annotated[Text | None, _about("The record's additional metadata.")] = None


@dataclass(frozen=True)
class Memory(Table):
    plugin: Annotated[PluginName, _about("The name of the memory plugin.")] = "memory"
    records: Annotated[tuple[Record, ...], _about("What the store holds at the start.")] = ()


@dataclass(frozen=True)
class Compare(Table):
    ignore: Annotated[tuple[Filled, ...], ONE_OR_MORE, _about("Paths not to compare.")] = ()
    mask: Annotated[tuple[Regex, ...], ONE_OR_MORE, _about("Patterns of text not to compare.")] = ()
    unordered: Annotated[
        tuple[Filled, ...], ONE_OR_MORE, _about("Paths of lists in any order.")
    ] = ()
    tolerance: Annotated[float, _about("How far two floats may be apart.", ge=0)] = 0.0
    errors: Annotated[Literal["type", "message"], _about("How much of an error counts.")] = (
        "message"
    )
