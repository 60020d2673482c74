"""Define the schema of case files and settings, in the form in which users write them.

`plandiff schema` prints these models as JSON Schema. The class docstrings and the descriptions of
the keys are therefore written for users, who see them in an editor.
"""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from plandiff.cases import case
from plandiff.cases.scalars import (
    FORMAT,
    Base64,
    Count,
    Data,
    ExceptionName,
    Filled,
    FunctionName,
    HeaderName,
    HeaderValue,
    InnerPath,
    MarkName,
    ModuleName,
    Moment,
    PluginName,
    Positive,
    Regex,
    Release,
    Text,
    UrlPath,
    VariableName,
    VariableValue,
    WrongValueError,
)
from plandiff.cases.tables import (
    ONE_OR_MORE,
    STRICT,
    Compare,
    Expect,
    Fault,
    Memory,
    Model,
    Record,
    require_shape,
)
from plandiff.plans.planners import PLANNERS
from plandiff.plans.targets import TARGETS
from plandiff.worker.wire import STEPWISE

METHODS = ("get", "post", "put", "patch", "delete", "head", "options")


def _key(description: str, default: object = None, **options: Any) -> Any:
    """Return a pydantic field with a description for editors. A `default` of ... requires it."""
    return Field(default, description=description, **options)


def _shorthand_for(key: str, short_type: type, schema_type: object) -> BeforeValidator:
    """Return a validator that lets a value of `short_type` stand for `{key: value}`.

    The validator refuses nothing. `schema_type` is only the type that the JSON Schema shows.
    """
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, short_type) else value,
        json_schema_input_type=schema_type,
    )


class Keys(BaseModel):
    """Keys is the base of the models of the schema, and makes them refuse unknown keys."""

    model_config = STRICT

    def _keys_given(self) -> set[str]:
        """Return the names of the fields that were written with a value other than null."""
        return {name for name in self.model_fields_set if getattr(self, name) is not None}

    def _require(self, *shapes: str, suggestion: str, among: str = "") -> Self:
        """Return self if its keys are exactly those of one shape, or raise WrongValueError.

        A shape lists keys with spaces between them. If `among` lists keys in the same way, only
        those keys are considered.
        """
        keys = self._keys_given()
        if among:
            keys &= set(among.split())
        require_shape(keys, shapes, suggestion)
        return self


class Plugin(Keys):
    """A plugin comes from a class or a folder (`use`), or from an OpenAPI file (`openapi`)."""

    use: Filled | None = _key("file.py:Name, module:Name or a folder.")
    with_: dict[str, Data] | None = _key("The constructor's arguments.", alias="with")
    openapi: Filled | None = _key("An OpenAPI file, whose operations are the functions.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require either `use`, with or without `with`, or `openapi`."""
        return self._require(
            "use", "use with_", "openapi", suggestion="Write {use, with} or {openapi}."
        )


_SidePlugin = Annotated[Plugin, _shorthand_for("use", str, str | Plugin)]


class PluginBySide(Plugin):
    """A plugin is given once for both sides, or separately under `old` and `modern`."""

    old: _SidePlugin | None = _key("The plugin on the old side.")
    modern: _SidePlugin | None = _key("The plugin on the modern side.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require either the keys of one plugin, or `old`, `modern` or both."""
        suggestion = "Write {use, with} or {openapi}, or {old, modern} with one of those in each."
        return self._require(
            "use", "use with_", "openapi", "old", "modern", "old modern", suggestion=suggestion
        )


class BySide(Keys):
    """These keys name your code on the old side, on the modern side or on both."""

    old: Filled | None = _key("file.py:name or module:name, on the old side.")
    modern: Filled | None = _key("file.py:name or module:name, on the modern side.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require at least one side."""
        return self._require("old", "modern", "old modern", suggestion="Give old, modern or both.")


def _on_both_sides(value: object) -> object:
    """Expand a single string to the same value under `old` and `modern`."""
    return {"old": value, "modern": value} if isinstance(value, str) else value


_BothSides = Annotated[BySide, BeforeValidator(_on_both_sides, json_schema_input_type=str | BySide)]


class Entries(Keys):
    """These keys name the program or the web app that each side runs."""

    old: Filled = _key("The old side's.", ...)
    modern: Filled = _key("The modern side's.", ...)


_Entries = Annotated[Entries, BeforeValidator(_on_both_sides, json_schema_input_type=str | Entries)]


class Upload(Keys):
    """An upload is one field or file of a multipart form."""

    file: Text | None = _key("The file's name.")
    type: HeaderValue | None = _key("Its content type.")
    content: Text | None = _key("Its content, as text.")
    base64: Base64 | None = _key("Its content, as bytes in base64.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require either `content` or `base64`."""
        suggestion = "Give content or base64."
        return self._require("content", "base64", among="content base64", suggestion=suggestion)


_Part = Annotated[Upload, _shorthand_for("content", str, str | Upload)]
_Parts = Annotated[
    list[_Part],
    BeforeValidator(
        lambda value: value if isinstance(value, list) else [value],
        json_schema_input_type=_Part | list[_Part],
    ),
]


class Visit(Keys):
    """A visit is one HTTP request that plandiff sends to the app's server."""

    get: UrlPath | None = _key("The path to get, with any query.")
    post: UrlPath | None = _key("The path to post to.")
    put: UrlPath | None = _key("The path to put to.")
    patch: UrlPath | None = _key("The path to patch.")
    delete: UrlPath | None = _key("The path to delete.")
    head: UrlPath | None = _key("The path whose headers to get.")
    options: UrlPath | None = _key("The path whose options to get.")
    json_: Data = _key("The body as JSON.", alias="json")
    form: dict[str, Text | list[Text]] | None = _key("The body as a form's fields.")
    parts: dict[str, _Parts] | None = _key("The body as a multipart form's fields and files.")
    body: Text | None = _key("The body as text.")
    base64: Base64 | None = _key("The body as bytes in base64.")
    headers: dict[HeaderName, HeaderValue] = _key("The request's headers.", {})
    port: int | None = _key("The port to visit, if the program has several.", ge=1, le=65535)

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require exactly one method, and at most one form of body."""
        self._require(*METHODS, among=" ".join(METHODS), suggestion="Write one, as in get: /path.")
        bodies = "json_", "form", "parts", "body", "base64"
        suggestion = "Give one of json, form, parts, body and base64."
        return self._require("", *bodies, among=" ".join(bodies), suggestion=suggestion)


class GoalPlan(Keys):
    """This plan is the model's reply when a program's planner asks about a matching goal."""

    match: Regex = _key("A regular expression to find in the goal.", "")
    plan: Text = _key("The model's reply, in the format of the planner that asks.", ...)
    times: Positive | None = _key("How many goals get this plan.")
    answer: Text | None = _key("What the model says after making these calls as tools.")


class Edit(Keys):
    """An edit changes the plan: it sets attributes, or reorders, inserts or removes steps."""

    step: Positive | None = _key("The step whose attributes to set, counting from 1.")
    set_: dict[str, Text | None] | None = _key(
        "Attributes and their values. null removes one.", alias="set", min_length=1
    )
    order: list[Positive] | None = _key("Every step's number, in the new order.", min_length=1)
    insert: Filled | None = _key("The XML of the steps to add.")
    after: Count | None = _key("The step to insert after; 0 is the start.")
    remove: Positive | None = _key("The step to take out.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require the keys of exactly one kind of edit."""
        suggestion = "An edit is one of {step, set}, {order}, {insert, after} and {remove}."
        return self._require("step set_", "order", "insert after", "remove", suggestion=suggestion)


class Http(Keys):
    """This rule answers the app's matching HTTP requests in place of the real service."""

    match: Regex = _key("A regular expression to find in `METHOD URL`.", ...)
    status: int = _key("The answer's status.", 200, ge=200, le=599)
    body: Text | None = _key("The answer as text.")
    json_: Data = _key("The answer as JSON.", alias="json")
    headers: dict[HeaderName, HeaderValue] = _key("The answer's headers.", {})
    times: Positive | None = _key("How many requests get this answer.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Allow `body` or `json`, but not both."""
        return self._require(
            "", "body", "json_", among="body json_", suggestion="Give body or json."
        )


class Raised(Keys):
    """These keys describe the exception that a stubbed function raises."""

    type: ExceptionName = _key("A built-in exception, or module:Name.", ...)
    message: Text = _key("The exception's message.", "")


class StubCall(Keys):
    """These keys say what a stubbed function does when it gets one set of arguments."""

    arguments: dict[str, Data] = _key("The arguments that this entry is for.", {})
    returns: Data = _key("What the function returns.")
    expression: Filled | None = _key("What it returns as Python, if that is not plain data.")
    raises: Raised | None = _key("What it raises.")
    wrote: dict[str, Data] = _key("The entries that it puts into its context or arguments.", {})
    prints: Text = _key("What it prints.", "")
    files: dict[InnerPath, Text] = _key("The files that it writes, with their text.", {})

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Allow at most one of `returns`, `expression` and `raises`."""
        endings = "returns", "expression", "raises"
        suggestion = "Give one of returns, expression and raises."
        return self._require("", *endings, among=" ".join(endings), suggestion=suggestion)


class Stub(Keys):
    """A stub replaces a function's body with a fixed result, or with a result for each call."""

    returns: Data = _key("What the function returns in place of running its body.")
    calls: list[StubCall] | None = _key("What it does for each set of arguments.", min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Require either `returns`, which may be null, or `calls`."""
        if ("returns" in self.model_fields_set) == (self.calls is not None):
            raise WrongValueError("a stub needs either returns or calls", "Give one of the two.")
        return self


def _index_files(value: object) -> object:
    """Turn one file or a list of files into a dict by index, and leave a dict as it is.

    One type can then check every form of `files`, and each file keeps its line.
    """
    listed = [value] if isinstance(value, str) else value
    return dict(enumerate(listed)) if isinstance(listed, list) else value


_Plugins = dict[PluginName, Annotated[PluginBySide, _shorthand_for("use", str, str | PluginBySide)]]
_Files = Annotated[
    dict[int | str, Filled],
    BeforeValidator(_index_files, json_schema_input_type=str | list[str] | dict[str, str]),
]


class DoneOutside(Keys):
    """This answer says that the waiting step was done outside the run, and gives its result."""

    result: Text = Field(description="The text of the step, which was done outside.")


_Word = Literal["confirm", "deny", "interrupt"]


def _check_answer(value: object) -> object:
    """Check a pause's answer as the one form that it is written in.

    Checked as a union, a mistake would be reported once for each form.
    """
    if isinstance(value, dict) and value.keys() == {"result"}:
        return DoneOutside.model_validate(value)
    if value not in get_args(_Word):
        suggestion = "Write confirm, deny, interrupt or {result: TEXT}."
        raise WrongValueError("this is no answer to a pause", suggestion)
    return value


_Answer = Annotated[_Word | DoneOutside, BeforeValidator(_check_answer)]


class Pause(Keys):
    """A pause stops the run after a step, and resumes it in a new process."""

    after: Positive = Field(description="The step to stop after, counting from 1.")
    answer: _Answer = _key("How the parked step is answered.", "confirm")
    edits: list[Edit] | None = _key("Changes to the plan between the pause and the resume.")


class CaseKeys(Keys):
    """These keys may stand in the settings, a case or a run. The nearest wins, and null clears."""

    goal: Text | None = _key("The plan's goal, and the first input if the run has none.")
    planner: Literal[*PLANNERS, *STEPWISE] | None = _key("The old side's planner.")  # type: ignore[valid-type]
    plan: Filled | None = _key("The model's reply, in that planner's format.")
    plan_file: Filled | None = _key("A file that holds the plan.")
    allow_missing_functions: bool | None = _key("Skip unknown functions; do not reject the plan.")
    timeout: float | None = _key("Seconds for one run on one side.", gt=0)
    retry_limit: Positive | None = _key("How many like failures of a call stop its side.")
    unseen: case.UnseenPolicy | None = _key("fail makes a run with a blind spot unmet.")
    plugins: _Plugins | None = _key("The plugins, by the name that the plan uses.")
    kernel: _BothSides | None = _key("A Kernel, or a function that builds one.")
    flow: Annotated[BySide, _shorthand_for("modern", str, str | BySide)] | None = _key(
        "An async (kernel, arguments) function to run in place of the plan."
    )
    observe: _BothSides | None = _key("A function that returns more state to compare.")
    arguments: dict[str, Data] | None = _key("The caller's arguments.")
    program: _Entries | None = _key("A script, `-m module` or a notebook, to run whole.")
    args: list[VariableValue] | None = _key("The program's arguments.")
    stdin: Text | None = _key("What the program reads from its standard input.")
    cwd: Filled | None = _key("The folder that the program starts in.")
    web: _Entries | None = _key(
        "A WSGI or ASGI app or its factory, as file.py:name or module:name."
    )
    visits: list[Visit] | None = _key("The requests to the server, in order.", min_length=1)
    plans: list[GoalPlan] | None = _key("What a program's planner is answered, by goal.")
    edits: list[Edit] | None = _key("Changes to the plan, applied in order.")
    faults: list[Fault] | None = _key("Errors to inject on both sides.")
    expect: Expect | None = _key("What the old side must do.")
    model: Model | None = _key("How the local model answers.")
    network: case.NetworkMode | None = _key("replay keeps every request on this machine.")
    http: list[Http] | None = _key("Answers to requests. The first that matches is used.")
    memory: Annotated[Memory, _shorthand_for("records", list, list[Record] | Memory)] | None = _key(
        "Records to seed semantic memory with."
    )
    files: _Files | None = _key("Files to copy into the scratch folder: a list, or place: source.")
    env: dict[VariableName, VariableValue | None] | None = _key(
        "Environment variables. One that is null keeps the value that it has."
    )
    unset: Annotated[list[VariableName], ONE_OR_MORE] | None = _key(
        "Variables that are not set, unless env has them. * stands for any text."
    )
    dotenv: dict[InnerPath, dict[VariableName, VariableValue]] | None = _key(
        "The variables of each .env file, by its path in the project."
    )
    placeholders: dict[MarkName, VariableValue] | None = _key(
        "The made-up value of each [redacted:NAME], by NAME."
    )
    stubs: dict[FunctionName, Stub] | None = _key("Functions whose bodies are replaced.")
    clock: Moment | None = _key(
        "When a program starts, or a plan's fixed time. ISO text; UTC if it has no zone."
    )
    seed: Count | None = _key("The seed of random numbers and uuid4.")
    compare: Compare | None = _key("Rules for noise.")
    target: Literal[*TARGETS] | None = _key("The runtime of the modern side.")  # type: ignore[valid-type]
    pause: Pause | None = _key("Stop after a step, and resume in a new process.")
    tools: list[FunctionName] | None = _key("The functions on offer under function-calling.")


class Run(CaseKeys):
    """A run is executed on both sides and compared. It inherits the keys that it leaves out."""

    name: Filled | None = _key("The run's name, unique in its case.")


class CaseFile(CaseKeys):
    """A plandiff case holds a plan, a flow or a program, and the runs to try on both sides."""

    format: int | None = _key("The version of the case format.", ge=1, le=FORMAT)
    runs: list[Run] | None = _key("The runs. Left out, there is one.", min_length=1)


class SideSettings(Keys):
    """These settings choose the Python environment that one side runs in."""

    sdk: Release | None = _key("The release of Semantic Kernel, latest, or a successor's name.")
    requirements: Any = _key("More packages: a list, or a requirements file.")
    interpreter: Filled | None = _key("A venv, or its python, to use as it is.")

    @field_validator("requirements", json_schema_input_type=str | list[str], mode="before")
    @classmethod
    def _check_requirements(cls, value: object) -> object:
        """Require the name of a file or a list of packages, with no blank entry."""
        entries = value if isinstance(value, list) else [value]
        if not all(isinstance(entry, str) and entry.strip() for entry in entries):
            suggestion = 'Write ["pandas>=2"] or "requirements.txt".'
            raise WrongValueError("this must be a list of packages, or a file", suggestion)
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Refuse `sdk` or `requirements` beside `interpreter`."""
        if self.interpreter and self._keys_given() & {"sdk", "requirements"}:
            raise WrongValueError(
                "an interpreter is used as it is, so it cannot have sdk or requirements",
                "Install them in that venv, or leave interpreter out.",
            )
        return self


class OldSettings(SideSettings):
    """These settings choose the old side's environment, and the commit that its code comes from."""

    ref: Filled | None = _key("The git commit that the old side's code comes from.")


class CheckSettings(Keys):
    """These settings configure `plandiff check`."""

    disable: Annotated[list[Filled], ONE_OR_MORE] = _key("The rules to switch off.", [])


class SettingsFile(CaseKeys):
    """A project's settings stand in plandiff.toml, or under [tool.plandiff] in pyproject.toml."""

    pythonpath: Annotated[list[Filled], ONE_OR_MORE] = _key("Folders to import from.", [])
    preload: Annotated[list[ModuleName], ONE_OR_MORE] = _key("Modules to import only once.", [])
    leave_out: Annotated[list[Filled], ONE_OR_MORE] = _key("What programs need no copy of.", [])
    old: OldSettings | None = _key("The old side's environment.")
    modern: SideSettings | None = _key("The modern side's environment.")
    check: CheckSettings | None = _key("The settings of `plandiff check`.")
