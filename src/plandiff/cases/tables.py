"""Define the tables of a case that are used in the same form in which they are written.

Each is a plain dataclass whose annotations also tell pydantic how to check it, and an editor how to
describe it. The checks apply when a file is loaded, and not when code makes an instance. The class
docstrings are written for users, who may see them in an editor.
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
# This lets a single string stand for a list of one.
ONE_OR_MORE = BeforeValidator(
    lambda value: [value] if isinstance(value, str) else value,
    json_schema_input_type=str | list[str],
)


def require_shape(keys: Collection[str], shapes: Collection[str], suggestion: str) -> None:
    """Raise WrongValueError unless `keys` are exactly the keys of one of the `shapes`.

    A shape lists keys with spaces between them, such as "insert after". The shape "" has no keys.
    """
    if set(keys) not in [set(shape.split()) for shape in shapes]:
        names = ", ".join(sorted(name.rstrip("_") for name in keys))
        problem = f"a key is missing or out of place (given: {names or 'none'})"
        raise WrongValueError(problem, suggestion)


def _described(description: str, **constraints: Any) -> Any:
    """Return a pydantic field with a description for editors, and any `constraints`."""
    return Field(description=description, **constraints)


class Table:
    """Table is the base of these dataclasses, and makes pydantic refuse unknown keys in them."""

    __pydantic_config__ = STRICT

    def _keys_given(self, *names: str) -> list[str]:
        """Return the keys among `names` whose value is not None."""
        return [name for name in names if getattr(self, name) is not None]


@dataclass(frozen=True)
class Fault(Table):
    """A fault is an error to inject, at a step of the edited plan or in a function."""

    error: Annotated[
        ExceptionName, _described("A built-in exception, or module:Name.", alias="raise")
    ]
    step: Annotated[Positive | None, _described("The step of the edited plan that fails.")] = None
    function: Annotated[
        FunctionName | None, _described("The function that fails, as Plugin-function.")
    ] = None
    message: Annotated[Text, _described("The exception's message.")] = "injected by plandiff"
    when: Annotated[Literal["before", "after"], _described("after lets the body run first.")] = (
        "before"
    )
    times: Annotated[
        Positive | None, _described("How many calls fail: one for a step, all for a function.")
    ] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require either `step` or `function`."""
        locations = "step", "function"
        require_shape(self._keys_given(*locations), locations, "Give either step or function.")
        return self


TestOutcome = Literal["passed", "failed", "error", "skipped", "xfailed", "xpassed"]


@dataclass(frozen=True)
class Expect(Table):
    """An expectation says what the old side must do. A key that is left out is not checked."""

    status: Annotated[Status | None, _described("How the run ends.")] = None
    result: Annotated[Text | None, _described("The text of the result.")] = None
    steps: Annotated[Count | None, _described("How many steps run.")] = None
    cursor: Annotated[Count | None, _described("The old plan's next step index at the end.")] = None
    failed_steps: Annotated[
        Annotated[tuple[Positive, ...], AfterValidator(lambda steps: tuple(sorted(set(steps))))]
        | None,
        _described("The steps that raise, counting from 1."),
    ] = None
    tests: Annotated[
        dict[str, TestOutcome] | None, _described("The outcome of each test of a test suite.")
    ] = None

    @field_validator("*")
    @classmethod
    def _refuse_null(cls, value: object) -> object:
        """Refuse a key that is written without a value, because it would check nothing."""
        if value is None:
            suggestion = 'Give it a value, or leave the key out. Empty text is "".'
            raise WrongValueError("this is empty, so it would check nothing", suggestion)
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require at least one key."""
        if self == Expect():
            suggestion = "Give status, result, steps, cursor, failed_steps or tests."
            raise WrongValueError("this is empty, so it would check nothing", suggestion)
        return self


@dataclass(frozen=True)
class ToolCall(Table):
    """A tool call is a call of one function that the model asks for in a scripted reply."""

    function: Annotated[Filled, _described("The tool's name, as Plugin-function.")]
    arguments: Annotated[
        Data, _described("Its arguments. Text is sent as it is, even if it is not JSON.")
    ] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply(Table):
    """A reply is the model's scripted answer to a request in which `match` is found."""

    match: Annotated[Regex, _described("A regular expression to find in the request.")] = ""
    reply: Annotated[Text | None, _described("The model's answer.")] = None
    status: Annotated[int | None, _described("An HTTP error to answer with.", ge=400, le=599)] = (
        None
    )
    times: Annotated[Positive | None, _described("How many requests get this reply.")] = None
    calls: Annotated[
        tuple[ToolCall, ...] | None, _described("Tools to call, if any are on offer.", min_length=1)
    ] = None

    @property
    def named_calls(self) -> list[tuple[str, Any]]:
        """Return the name and the arguments of each tool that is to be called."""
        return [(call.function, call.arguments) for call in self.calls or ()]

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require `reply`, `calls` or both, or else `status` alone."""
        shapes = "reply", "calls", "reply calls", "status"
        suggestion = "Give reply, calls or both, or else status."
        require_shape(self._keys_given("reply", "calls", "status"), shapes, suggestion)
        return self


@dataclass(frozen=True)
class Model(Table):
    """These keys say how the local model, which stands in for the real one, answers requests."""

    name: Annotated[Filled, _described("The model's name in requests.")] = "gpt-4o-mini"
    replies: Annotated[
        tuple[Reply, ...], _described("Scripted replies. The first that matches is used.")
    ] = ()
    # Some compatible servers leave the counts out.
    usage: Annotated[bool, _described("Whether replies carry token counts.")] = True
    trim: Annotated[bool, _described("Whether white space around a prompt is no difference.")] = (
        False
    )


@dataclass(frozen=True)
class Record(Table):
    """A record is one text that semantic memory holds when the run starts."""

    id: Annotated[Filled, _described("The record's key in its collection.")]
    text: Annotated[Text, _described("What is remembered.")]
    collection: Annotated[Filled, _described("The collection that holds it.")] = "generic"
    description: Annotated[Text | None, _described("The record's description.")] = None
    metadata: Annotated[Text | None, _described("The record's additional metadata.")] = None


@dataclass(frozen=True)
class Memory(Table):
    """These keys name the memory plugin, and give the records that its store starts with."""

    plugin: Annotated[PluginName, _described("The name of the memory plugin.")] = "memory"
    records: Annotated[tuple[Record, ...], _described("What the store holds at the start.")] = ()


@dataclass(frozen=True)
class Compare(Table):
    """These rules keep noise, such as ids and timings, out of the comparison of the two sides."""

    ignore: Annotated[tuple[Filled, ...], ONE_OR_MORE, _described("Paths not to compare.")] = ()
    mask: Annotated[
        tuple[Regex, ...], ONE_OR_MORE, _described("Patterns of text not to compare.")
    ] = ()
    unordered: Annotated[
        tuple[Filled, ...], ONE_OR_MORE, _described("Paths of lists in any order.")
    ] = ()
    tolerance: Annotated[float, _described("How far two floats may be apart.", ge=0)] = 0.0
    errors: Annotated[Literal["type", "message"], _described("How much of an error counts.")] = (
        "message"
    )
