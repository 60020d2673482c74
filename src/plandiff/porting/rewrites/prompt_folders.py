"""Prompts in folders

config.json gets today's keys for its settings, stop sequences and default values, and the settings
that the old SDK sent unasked. A section that the old release ignored too is left as it is. Where a
context folded the names of variables, those of skprompt.txt are put in lower case.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from plandiff.environments.history import IMPLICIT_SETTINGS, ReleaseBehavior
from plandiff.porting.rewrites.settings import rename_settings
from plandiff.porting.rewrites.templates import port_template
from plandiff.porting.saved import SavedFile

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


def port_template_file(saved: SavedFile, api: ReleaseBehavior) -> bytes:
    """Return the new content of an skprompt.txt."""
    return saved.with_text(port_template(saved.text, api))


def port_config_file(saved: SavedFile, api: ReleaseBehavior) -> bytes:
    """Return the new content of a prompt's config.json, or raise ValueError if it is malformed."""
    try:
        return saved.with_json(_port_config(json.loads(saved.text), api))
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("it does not have the form of a prompt's config") from error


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
        new["execution_settings"] = {"default": all_settings[-1]} if all_settings else {}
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


def port_yaml_prompt(saved: SavedFile, api: ReleaseBehavior) -> bytes:
    """Return a YAML prompt's content with lines added for the old SDK's default settings.

    The content of any other YAML file, or of one that does not parse, is returned unchanged. Raise
    ValueError if the settings are laid out so that lines cannot be added to them.
    """
    if api.has_context or not api.sends_implicit_settings:
        return saved.content
    try:
        prompt = YAML().load(saved.text)
    except YAMLError:
        return saved.content
    if not (
        isinstance(prompt, dict)
        and isinstance(prompt.get("template"), str)
        and {"name"} <= {*prompt} <= _YAML_KEYS
    ):
        return saved.content

    lines = saved.text.split("\n")
    expected = YAML(typ="safe").load(saved.text)
    with suppress(AttributeError, LookupError, StopIteration, TypeError, YAMLError):
        _add_old_default_settings(expected)
        for index, added in sorted(_missing_settings_lines(prompt), reverse=True):
            lines[index:index] = added
        if YAML(typ="safe").load("\n".join(lines)) == expected:
            return saved.with_text("\n".join(lines))
    defaults = " and ".join(f"`{name}: {value}`" for name, value in IMPLICIT_SETTINGS.items())
    raise ValueError(
        f"lines cannot be added to its settings; add {defaults}, which the old SDK sent"
    )


def _missing_settings_lines(prompt: Any) -> Iterator[tuple[int, list[str]]]:
    """Yield the lines that each service of a YAML prompt lacks, with the index to put them at."""
    if "execution_settings" not in prompt:
        # Lines at the end of the file could change how the template's last line ends.
        lines = [f"    {name}: {value}" for name, value in IMPLICIT_SETTINGS.items()]
        yield prompt.lc.key("template")[0], ["execution_settings:", "  default:", *lines]
        return
    for settings in prompt["execution_settings"].values():
        index, column = settings.lc.key(next(iter(settings)))
        missing = {name: value for name, value in IMPLICIT_SETTINGS.items() if name not in settings}
        yield index, [f"{' ' * column}{name}: {value}" for name, value in missing.items()]
