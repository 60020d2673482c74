"""Prompts in folders

config.json gets today's keys for its settings, stop sequences and default values, and the settings
that the old SDK sent unasked. A section that the old release ignored too is left as it is. Where a
context folded the names of variables, those of skprompt.txt are put in lower case.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from plandiff.environments.history import IMPLICIT_SETTINGS, ReleaseBehavior
from plandiff.porting.rewrites.settings import rename_settings
from plandiff.porting.rewrites.templates import port_template
from plandiff.porting.saved import SavedFile

_TRUST = "allow_dangerously_set_content"
# A YAML file with any other key is some other tool's.
_YAML_KEYS = {
    "name",
    "description",
    "template",
    "template_format",
    "input_variables",
    "output_variable",
    "execution_settings",
    "allow_unsafe_content",
    "allow_dangerously_set_content",
}


def port_prompt_file(saved: SavedFile, api: ReleaseBehavior, trusted: Sequence[str]) -> bytes:
    """Return the new content of an skprompt.txt, a config.json or a YAML file.

    `trusted` names the variables that are to be exempt from escaping. Raise ValueError if the file
    is malformed, or cannot be changed.
    """
    if saved.path.name == "skprompt.txt":
        return saved.with_text(port_template(saved.text, api))
    if saved.path.name != "config.json":
        return saved.with_text(port_yaml_text(saved.text, api, trusted))
    try:
        config = _port_config(json.loads(saved.text), api)
        _trust_variables(config, trusted)
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("it does not have the form of a prompt's config") from error
    return saved.with_json(config)


def _trust_variables(config: Any, names: Sequence[str]) -> None:
    """Exempt some variables of a prompt's config from escaping, in place."""
    for name in names:
        variables = config["input_variables"] = config.get("input_variables") or []
        if not any(variable["name"] == name for variable in variables):
            variables.append({"name": name})
        for variable in variables:
            if variable["name"] == name:
                variable[_TRUST] = True


def _port_config(old: dict[str, Any], api: ReleaseBehavior) -> dict[str, Any]:
    """Return a prompt's config with modern keys, and with the settings that the old SDK sent."""
    new: dict[str, Any] = {}
    settings_key, variables_key = api.config_keys or ("", "")
    for key, value in old.items():
        if key == settings_key:
            new["execution_settings"] = {"default": rename_settings(value, api)}
        elif key == variables_key and value:
            parameters = value["parameters"] if key == "input" else value
            new["input_variables"] = [_port_variable(parameter) for parameter in parameters]
        else:
            new.setdefault(key, value)
    if api.has_context:
        # Such a release used the last settings in the file, whatever their service was called.
        all_settings = [*(new.get("execution_settings") or {}).values()]
        services = old.get("default_services") if api.honors_default_services else None
        service = services[0] if services else "default"
        new["execution_settings"] = {service: all_settings[-1] if all_settings else {}}
        if variables := new.get("input_variables"):
            new["input_variables"] = [
                variable | {"name": variable["name"].lower()} for variable in variables
            ]
    if api.sends_implicit_settings:
        _add_old_default_settings(new)
    return new


def _port_variable(old: dict[str, Any]) -> dict[str, Any]:
    """Return the entry of `input_variables` for one parameter of an old config."""
    new = {"name": old["name"], "description": old.get("description", "")}
    if default := old.get("defaultValue"):
        new |= {"default": str(default), "is_required": False}
    return new


def _add_old_default_settings(config: Any) -> None:
    """Add the settings that the old SDK sent by default to each service of a config, in place."""
    config["execution_settings"] = config.get("execution_settings") or {"default": {}}
    for settings in config["execution_settings"].values():
        for name, value in IMPLICIT_SETTINGS.items():
            settings.setdefault(name, value)


def port_yaml_text(text: str, api: ReleaseBehavior, trusted: Sequence[str]) -> str:
    """Return a YAML prompt with lines added for the old SDK's default settings, and for `trusted`.

    Any other YAML text, or one that does not parse, is returned unchanged. Raise ValueError if the
    prompt is laid out so that lines cannot be added to it.
    """
    needs_settings = api.sends_implicit_settings and not api.has_context
    if not (needs_settings or trusted):
        return text
    try:
        prompt = YAML().load(text)
    except YAMLError:
        return text
    if not (
        isinstance(prompt, dict)
        and isinstance(prompt.get("template"), str)
        and {"name"} <= {*prompt} <= _YAML_KEYS
    ):
        return text

    lines, ending = text.rstrip(" \n").split("\n"), text[len(text.rstrip(" \n")) :]
    expected = YAML(typ="safe").load(text)
    with suppress(AttributeError, LookupError, StopIteration, TypeError, YAMLError):
        _trust_variables(expected, trusted)
        additions = [*_missing_variable_lines(prompt, trusted)]
        if needs_settings:
            _add_old_default_settings(expected)
            additions += _missing_settings_lines(prompt)
        for index, added in sorted(additions, reverse=True):
            lines[index:index] = added
        if YAML(typ="safe").load(new_text := "\n".join(lines) + ending) == expected:
            return new_text
    wanted = [f"`{_TRUST}: true` to the input variable {name}" for name in trusted]
    if needs_settings:
        defaults = " and ".join(f"`{name}: {value}`" for name, value in IMPLICIT_SETTINGS.items())
        wanted.append(f"{defaults}, which the old SDK sent")
    raise ValueError(f"lines cannot be added to its settings; add {', and '.join(wanted)}")


def _missing_variable_lines(prompt: Any, trusted: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the lines that make a YAML prompt trust some variables, each with its index."""
    variables: Any = prompt.get("input_variables") or []
    for variable in variables:
        if variable["name"] in trusted and _TRUST not in variable:
            index, column = variable.lc.key("name")
            yield index + 1, [f"{' ' * column}{_TRUST}: true"]
    missing = [name for name in trusted if all(name != each["name"] for each in variables)]
    if not missing:
        return
    if variables:
        # The new entries follow the last line of the list, which is above the next key if any.
        keys = [*prompt]
        following = keys[keys.index("input_variables") + 1 :]
        index = prompt.lc.key(following[0])[0] if following else sys.maxsize
        heading, indent = [], " " * (prompt["input_variables"].lc.item(0)[1] - 2)
    else:
        index, column = prompt.lc.key("template")
        heading, indent = [f"{' ' * column}input_variables:"], " " * (column + 2)
    entries = ((f"{indent}- name: {name}", f"{indent}  {_TRUST}: true") for name in missing)
    yield index, [*heading, *(line for entry in entries for line in entry)]


def _missing_settings_lines(prompt: Any) -> Iterator[tuple[int, list[str]]]:
    """Yield the lines that each service of a YAML prompt lacks, with the index to put them at."""
    if "execution_settings" not in prompt:
        # Lines at the end of the file could change how the template's last line ends.
        lines = [f"    {name}: {value}" for name, value in IMPLICIT_SETTINGS.items()]
        index, column = prompt.lc.key("template")
        yield index, [" " * column + line for line in ("execution_settings:", "  default:", *lines)]
        return
    for settings in prompt["execution_settings"].values():
        index, column = settings.lc.key(next(iter(settings)))
        missing = {name: value for name, value in IMPLICIT_SETTINGS.items() if name not in settings}
        yield index, [f"{' ' * column}{name}: {value}" for name, value in missing.items()]
