"""The kinds of single value that a case holds, each with its check."""

import base64
import builtins
import re
from datetime import UTC, datetime
from typing import Annotated, Any

from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from plandiff.cases.nodes import did_you_mean, to_data

FORMAT = 2
_EXCEPTIONS = [
    name
    for name, value in vars(builtins).items()
    if isinstance(value, type) and issubclass(value, BaseException)
]


class WrongValueError(ValueError):
    def __init__(self, problem: str, suggestion: str = "") -> None:
        super().__init__(problem)
        self.suggestion = suggestion


def is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _matching(pattern: str, what: str, suggestion: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise WrongValueError(f"{text!r} is not {what}", suggestion)
        return text

    return AfterValidator(check)


def _filled(text: str) -> str:
    if not text.strip():
        raise WrongValueError("this is empty", "Give it a value, or leave the key out.")
    return text


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        suggestion = "Put a backslash before a character that is meant as itself."
        raise WrongValueError(f"this is not a regular expression: {error}", suggestion) from error
    return text


def _exception(text: str) -> str:
    module, _, name = text.partition(":")
    if text in _EXCEPTIONS or (is_dotted_name(module) and is_dotted_name(name)):
        return text
    suggestion = did_you_mean(text, _EXCEPTIONS, "Write any other as module:Name.")
    if "." in text and is_dotted_name(text):
        suggestion = f"Did you mean {':'.join(text.rsplit('.', 1))!r}?"
    raise WrongValueError(f"{text!r} is not a built-in exception", suggestion)


def _moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError as error:
        suggestion = "Write it as 2024-05-01 or 2024-05-01T12:30:00+02:00."
        raise WrongValueError(f"{value!r} is not an ISO date or time", suggestion) from error
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _base64(text: str) -> str:
    try:
        base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise WrongValueError(f"this is not base64: {error}") from error
    return text


def _version(text: str) -> str:
    try:
        return str(Version(text))
    except InvalidVersion as error:
        suggestion = 'Name one release, such as "1.28.1".'
        raise WrongValueError(f"{text!r} is not a version", suggestion) from error


_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})

Text = Annotated[str, _SCALAR]
Filled = Annotated[Text, AfterValidator(_filled)]
Data = Annotated[Any, AfterValidator(to_data)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Regex = Annotated[Text, AfterValidator(_regex)]
Base64 = Annotated[Text, AfterValidator(_base64)]
ExceptionName = Annotated[str, AfterValidator(_exception)]
Moment = Annotated[datetime, BeforeValidator(_moment, json_schema_input_type=str)]
Release = Annotated[str, AfterValidator(_version)]
PluginName = Annotated[
    str, _matching(r"[0-9A-Za-z_]+", "a plugin's name", "Use only letters, digits and _.")
]
FunctionName = Annotated[
    str, _matching(r"\w+-\w+", "a function's full name", "Write Plugin-function, as Text-upper.")
]
ModuleName = Annotated[
    str, _matching(r"\w+(\.\w+)*", "a module's name", "Write it as you would import it.")
]
VariableName = Annotated[
    str, _matching(r"[^=\x00]+", "a variable's name", "Write NAME: value, without '='.")
]
VariableValue = Annotated[
    Text, _matching(r"[^\x00]*", "a variable's value", "Take out the NUL character.")
]
MarkName = Annotated[str, _matching(r"[A-Z0-9_]+", "a mark's name", "Write it as DB_PWD.")]
InnerPath = Annotated[
    str,
    _matching(
        r"(?!(.*/)?\.\.(/|$))[^/\\:\x00][^\\\x00]*",
        "a path inside the project",
        "Write it as .env.",
    ),
]
UrlPath = Annotated[str, _matching(r"/[^\x00-\x1f\x7f]*", "a path", "Start it with /, as /ask.")]
HeaderName = Annotated[str, _matching(r"[!-9;-~]+", "a header's name", "Write it as Content-Type.")]
HeaderValue = Annotated[Text, _matching(r"[\t -~]*", "a header's value", "Use one line of ASCII.")]
