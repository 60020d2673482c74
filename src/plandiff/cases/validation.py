"""Checking nodes against the schema, and wording what is wrong as mistakes."""

import re
from collections.abc import Collection, Sequence
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from plandiff.cases import schema
from plandiff.cases.nodes import Place, did_you_mean

KeysT = TypeVar("KeysT", bound=schema.Keys)

_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")
_WANTED = {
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


def validate(keys: type[KeysT], place: Place, without: Collection[str] = ()) -> KeysT:
    """The sound keys at `place`. The rest are reported and left out, so that checks go on."""
    written = place.node
    if isinstance(written, dict):
        written = {key: value for key, value in written.items() if key not in without}
    try:
        return keys.model_validate(written)
    except ValidationError as error:
        errors = error.errors(include_url=False)
    for details in errors:
        place.at(*details["loc"]).report(*_wording(keys, details))
    if not all(details["loc"] for details in errors):
        return keys()
    wrong = {details["loc"][0] for details in errors}
    return keys.model_validate({key: value for key, value in written.items() if key not in wrong})


def _wording(keys: type[schema.Keys], details: ErrorDetails) -> tuple[str, str]:
    kind, path, value = details["type"], details["loc"], details["input"]
    context = details.get("ctx", {})
    if kind == "value_error":
        return str(context["error"]), getattr(context["error"], "suggestion", "")
    if kind in _UNKNOWN_KEY and str(path[-1]).startswith("TODO "):
        return "this case is not complete", "Do what the key says, then delete its entry."
    if kind in _UNKNOWN_KEY:
        return "unknown key", _for_unknown_key(str(path[-1]), _keys_at(keys, path[:-1]))
    if kind == "missing":
        return f"the key {path[-1]!r} is missing", "Add it."
    if kind == "too_short":
        return "this is empty", "Give it a value, or leave the key out."
    if kind == "literal_error":
        choices = re.findall(r"'(\w+)'", context["expected"])
        problem = f"this must be {context['expected']}, not {_describe(value)}"
        return problem, did_you_mean(str(value), choices, "")
    if wanted := _WANTED.get(kind) or _WANTED.get(kind.partition("_")[0]):
        suggestion = "Give it a value, or leave it out." if value is None else wanted[1]
        return f"this must be {wanted[0]}, not {_describe(value)}", suggestion
    return details["msg"].replace("Input should", "this must", 1), ""


def _describe(value: object) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "keys and values"
    text = str(value)
    return "empty" if value is None else repr(text if len(text) <= 40 else text[:40] + "...")


def _for_unknown_key(key: str, keys: type) -> str:
    if ":" in key:
        return "Put a space after the colon."
    if keys is schema.CaseFile and key == "name":
        return "A case is known by its file. Only a run has a name."
    if issubclass(keys, schema.CaseKeys):
        for other, home in (schema.SettingsFile, "plandiff.toml"), (schema.CaseFile, "a case"):
            if key in other.model_fields:
                return f"It belongs at the top of {home}."
    names = _fields(keys)
    return did_you_mean(key, names, f"The keys here are {', '.join(names)}.")


def _fields(table: type) -> dict[str, Any]:
    """Return the type of each key of a table, by the key as it is written."""
    if issubclass(table, schema.Keys):
        fields = table.model_fields
    else:
        hints = get_type_hints(table, include_extras=True)
        fields = {name: FieldInfo.from_annotation(hint) for name, hint in hints.items()}
    return {field.alias or name: field.annotation for name, field in fields.items()}


def _keys_at(table: type, path: Sequence[str | int]) -> type:
    """Return the class that describes the table at `path`, below one of the class `table`."""
    parts = iter(path)
    for part in parts:
        annotation = _fields(table)[str(part)]
        while arguments := get_args(annotation):
            if get_origin(annotation) in (list, tuple, dict):
                next(parts)
            annotation = arguments[1 if get_origin(annotation) is dict else 0]
        table = annotation
    return table
