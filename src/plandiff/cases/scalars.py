"""Define the types of the single values in a case, each with the check that pydantic runs on it.

Every check raises WrongValueError for a value that it refuses.
"""

import base64
import builtins
import re
from datetime import UTC, datetime
from typing import Annotated, Any

from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from plandiff.cases.nodes import did_you_mean, to_data
from plandiff.cases.project import LATEST
from plandiff.worker.ownership import SUCCESSORS

# This is the newest version of the case format that this plandiff reads.
FORMAT = 2
_BUILTIN_EXCEPTIONS = [
    name
    for name, value in vars(builtins).items()
    if isinstance(value, type) and issubclass(value, BaseException)
]


class WrongValueError(ValueError):
    """A WrongValueError is raised by a check, and becomes a mistake with a suggested fix."""

    def __init__(self, problem: str, suggestion: str = "") -> None:
        super().__init__(problem)
        self.suggestion = suggestion


def is_dotted_name(text: str) -> bool:
    """Check whether `text` is one Python identifier, or several joined by dots."""
    return all(part.isidentifier() for part in text.split("."))


def _must_match(pattern: str, description: str, suggestion: str) -> AfterValidator:
    """Return a validator that refuses text which does not match the whole of `pattern`.

    `description` completes the message "... is not", as in "a plugin's name".
    """

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise WrongValueError(f"{text!r} is not {description}", suggestion)
        return text

    return AfterValidator(check)


def _check_filled(text: str) -> str:
    """Return `text` if it is not blank."""
    if not text.strip():
        raise WrongValueError("this is empty", "Give it a value, or leave the key out.")
    return text


def _check_regex(text: str) -> str:
    """Return `text` if it compiles as a regular expression."""
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        suggestion = "Put a backslash before a character that is meant as itself."
        raise WrongValueError(f"this is not a regular expression: {error}", suggestion) from error
    return text


def _check_exception_name(text: str) -> str:
    """Return `text` if it names a built-in exception, or has the form `module:Name`."""
    module, _, name = text.partition(":")
    if text in _BUILTIN_EXCEPTIONS or (is_dotted_name(module) and is_dotted_name(name)):
        return text
    suggestion = did_you_mean(text, _BUILTIN_EXCEPTIONS, "Write any other as module:Name.")
    if "." in text and is_dotted_name(text):
        suggestion = f"Did you mean {':'.join(text.rsplit('.', 1))!r}?"
    raise WrongValueError(f"{text!r} is not a built-in exception", suggestion)


def _parse_moment(value: object) -> datetime:
    """Parse an ISO date or time, which is in UTC if it has no zone."""
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError as error:
        suggestion = "Write it as 2024-05-01 or 2024-05-01T12:30:00+02:00."
        raise WrongValueError(f"{value!r} is not an ISO date or time", suggestion) from error
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _check_base64(text: str) -> str:
    """Return `text` if it is valid base64, white space aside."""
    try:
        base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise WrongValueError(f"this is not base64: {error}") from error
    return text


def _normalise_version(text: str) -> str:
    """Return a version number in its normal form under PEP 440, or a name that stands for one."""
    if text in (LATEST, *SUCCESSORS):
        return text
    try:
        return str(Version(text))
    except InvalidVersion as error:
        suggestion = 'Name one release, such as "1.28.1".'
        raise WrongValueError(f"{text!r} is not a version", suggestion) from error


# A key that takes text also takes an unquoted number or boolean, as it was typed.
_ANY_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})

Text = Annotated[str, _ANY_SCALAR]
# Filled is text that is not blank, and Data is any JSON value.
Filled = Annotated[Text, AfterValidator(_check_filled)]
Data = Annotated[Any, AfterValidator(to_data)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Regex = Annotated[Text, AfterValidator(_check_regex)]
Base64 = Annotated[Text, AfterValidator(_check_base64)]
ExceptionName = Annotated[str, AfterValidator(_check_exception_name)]
Moment = Annotated[datetime, BeforeValidator(_parse_moment, json_schema_input_type=str)]
Release = Annotated[str, AfterValidator(_normalise_version)]
PluginName = Annotated[
    str, _must_match(r"[0-9A-Za-z_]+", "a plugin's name", "Use only letters, digits and _.")
]
FunctionName = Annotated[
    str, _must_match(r"\w+-\w+", "a function's full name", "Write Plugin-function, as Text-upper.")
]
ModuleName = Annotated[
    str, _must_match(r"\w+(\.\w+)*", "a module's name", "Write it as you would import it.")
]
VariableName = Annotated[
    str, _must_match(r"[^=\x00]+", "a variable's name", "Write NAME: value, without '='.")
]
VariableValue = Annotated[
    Text, _must_match(r"[^\x00]*", "a variable's value", "Take out the NUL character.")
]
MarkName = Annotated[str, _must_match(r"[A-Z0-9_]+", "a mark's name", "Write it as DB_PWD.")]
# An InnerPath is a relative path without `..`, so it cannot lead out of its folder.
InnerPath = Annotated[
    str,
    _must_match(
        r"(?!(.*/)?\.\.(/|$))[^/\\:\x00][^\\\x00]*",
        "a path inside the project",
        "Write it as .env.",
    ),
]
UrlPath = Annotated[str, _must_match(r"/[^\x00-\x1f\x7f]*", "a path", "Start it with /, as /ask.")]
HeaderName = Annotated[
    str, _must_match(r"[!-9;-~]+", "a header's name", "Write it as Content-Type.")
]
HeaderValue = Annotated[
    Text, _must_match(r"[\t -~]*", "a header's value", "Use one line of ASCII.")
]
