"""Validate a file's nodes against the schema, and turn pydantic's errors into readable mistakes."""

import re
from collections.abc import Collection, Sequence
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from plandiff.cases import schema
from plandiff.cases.nodes import Place, did_you_mean

KeysT = TypeVar("KeysT", bound=schema.Keys)

_UNKNOWN_KEY_ERRORS = ("extra_forbidden", "unexpected_keyword_argument")
# This maps a type of pydantic error, or its first word, to what was expected and a suggestion.
_EXPECTED_TYPES = {
    "string_type": ("text", "Put quotes round text that starts with [ or {."),
    "list_type": ("a list", "Write [a, b], or one item a line after '- '."),
    "tuple_type": ("a list", "Write [a, b], or one item a line after '- '."),
    "dict_type": ("keys and values", "Write key: value, with a space after the colon."),
    "model_type": ("keys and values", "Write key: value, with a space after the colon."),
    "dataclass_type": ("keys and values", "Write key: value, with a space after the colon."),
    "int": ("a whole number", "Write digits only, such as 2."),
    "float": ("a number", "Write it without a unit, such as 30 or 1.5."),
    "finite_number": ("a finite number", "Write it as 30 or 1.5."),
    "bool": ("true or false", ""),
}


def validate(model: type[KeysT], place: Place, without: Collection[str] = ()) -> KeysT:
    """Validate the table at `place`, and return a `model` that holds only the valid keys.

    An invalid key is reported and left out, so that later checks can go on. If the table is wrong
    as a whole, the result is empty. The keys in `without` are ignored.
    """
    written = place.node
    if isinstance(written, dict):
        written = {key: value for key, value in written.items() if key not in without}
    try:
        return model.model_validate(written)
    except ValidationError as error:
        errors = error.errors(include_url=False)
    for details in errors:
        place.at(*details["loc"]).report(*_explain(model, details))
    if not all(details["loc"] for details in errors):
        return model()
    invalid_keys = {details["loc"][0] for details in errors}
    valid = {key: value for key, value in written.items() if key not in invalid_keys}
    return model.model_validate(valid)


def _explain(model: type[schema.Keys], details: ErrorDetails) -> tuple[str, str]:
    """Return the problem and the suggestion to show for one of pydantic's errors in `model`."""
    kind, path, value = details["type"], details["loc"], details["input"]
    context = details.get("ctx", {})
    if kind == "value_error":
        return str(context["error"]), getattr(context["error"], "suggestion", "")
    if kind in _UNKNOWN_KEY_ERRORS and str(path[-1]).startswith("TODO "):
        return "this case is not complete", "Do what the key says, then delete its entry."
    if kind in _UNKNOWN_KEY_ERRORS:
        return "unknown key", _suggest_for_unknown_key(
            str(path[-1]), _table_class_at(model, path[:-1])
        )
    if kind == "missing":
        return f"the key {path[-1]!r} is missing", "Add it."
    if kind == "too_short":
        return "this is empty", "Give it a value, or leave the key out."
    if kind == "literal_error":
        choices = re.findall(r"'(\w+)'", context["expected"])
        problem = f"this must be {context['expected']}, not {_describe_value(value)}"
        return problem, did_you_mean(str(value), choices, "")
    if wording := _EXPECTED_TYPES.get(kind) or _EXPECTED_TYPES.get(kind.partition("_")[0]):
        expected, suggestion = wording
        if value is None:
            suggestion = "Give it a value, or leave it out."
        return f"this must be {expected}, not {_describe_value(value)}", suggestion
    return details["msg"].replace("Input should", "this must", 1), ""


def _describe_value(value: object) -> str:
    """Return how a message names a wrong value: by its type, or as its quoted and short text."""
    if value is None:
        return "empty"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "keys and values"
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "...")


def _suggest_for_unknown_key(key: str, table: type) -> str:
    """Return advice on a `key` that the class `table` lacks: where it belongs, or a near match."""
    if ":" in key:
        return "Put a space after the colon."
    if table is schema.CaseFile and key == "name":
        return "A case is known by its file. Only a run has a name."
    if issubclass(table, schema.CaseKeys):
        for other, home in (schema.SettingsFile, "plandiff.toml"), (schema.CaseFile, "a case"):
            if key in other.model_fields:
                return f"It belongs at the top of {home}."
    names = _key_types(table)
    return did_you_mean(key, names, f"The keys here are {', '.join(names)}.")


def _key_types(table: type) -> dict[str, Any]:
    """Return the type of each key of a table, by the key as it is written."""
    if issubclass(table, schema.Keys):
        fields = table.model_fields
    else:
        hints = get_type_hints(table, include_extras=True)
        fields = {name: FieldInfo.from_annotation(hint) for name, hint in hints.items()}
    return {field.alias or name: field.annotation for name, field in fields.items()}


def _table_class_at(table: type, path: Sequence[str | int]) -> type:
    """Return the class that describes the table at `path`, starting from the class `table`."""
    parts = iter(path)
    for part in parts:
        annotation = _key_types(table)[str(part)]
        # The annotation is unwrapped down to a class. A container uses up one part of the path.
        while arguments := get_args(annotation):
            if get_origin(annotation) in (list, tuple, dict):
                next(parts)
            annotation = arguments[1 if get_origin(annotation) is dict else 0]
        table = annotation
    return table
