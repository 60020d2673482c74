"""Prompts in folders

config.json gets today's keys for its settings, stop sequences and default values, and the settings
that the old SDK sent unasked. A section that the old release ignored too is left as it is. Where a
context folded the names of variables, those of skprompt.txt are put in lower case.
"""

import io
import json
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from plandiff.environments.history import IMPLICIT_SETTINGS, ReleaseBehavior
from plandiff.porting.rewrites.settings import rename_settings
from plandiff.porting.rewrites.templates import port_template
from plandiff.porting.saved import SavedFile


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
    """Return a YAML prompt's content with the old SDK's default settings written out.

    The content of any other YAML file, or of one that does not parse, is returned unchanged.
    """
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 2**20
    try:
        prompt = yaml.load(saved.text)
    except YAMLError:
        return saved.content
    is_a_prompt = (
        isinstance(prompt, dict) and isinstance(prompt.get("template"), str) and "name" in prompt
    )
    if not is_a_prompt or api.has_context or not api.sends_implicit_settings:
        return saved.content
    before = repr(prompt)
    _add_old_default_settings(prompt)
    if repr(prompt) == before:
        return saved.content
    has_indented_lists = "\n  - " in saved.text
    if has_indented_lists:
        yaml.indent(sequence=4, offset=2)
    output = io.StringIO()
    yaml.dump(prompt, output)
    return saved.with_text(output.getvalue())
