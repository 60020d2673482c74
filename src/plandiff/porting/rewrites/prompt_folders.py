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

from plandiff.environments.history import UNASKED_SETTINGS, Api
from plandiff.porting.rewrites import templates
from plandiff.porting.rewrites.settings import respelt
from plandiff.porting.saved import Saved


def template(saved: Saved, api: Api) -> bytes:
    return saved.with_text(templates.ported(saved.text, api))


def config(saved: Saved, api: Api) -> bytes:
    """Raises ValueError if it is malformed."""
    try:
        return saved.with_json(_config(json.loads(saved.text), api))
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("it does not have the form of a prompt's config") from error


def _config(old: dict[str, Any], api: Api) -> dict[str, Any]:
    new: dict[str, Any] = {}
    settings_key, variables_key = api.config_keys or ("", "")
    for key, value in old.items():
        if key == settings_key:
            new["execution_settings"] = {"default": respelt(value, api)}
        elif key == variables_key and value:
            new["input_variables"] = [
                *map(_variable, value["parameters"] if key == "input" else value)
            ]
        else:
            new.setdefault(key, value)
    if api.has_context:
        # It took the last of them, whatever its service was called.
        last = [*(new.get("execution_settings") or {}).values()][-1:]
        new["execution_settings"] = dict(zip(["default"], last, strict=False))
        if variables := new.get("input_variables"):
            new["input_variables"] = [each | {"name": each["name"].lower()} for each in variables]
    return _with_unasked(new) if api.sends_unasked else new


def _variable(old: dict[str, Any]) -> dict[str, Any]:
    new = {"name": old["name"], "description": old.get("description", "")}
    default = old.get("defaultValue")
    return new | ({"default": str(default), "is_required": False} if default else {})


def _with_unasked(prompt: Any) -> Any:
    services = prompt["execution_settings"] = prompt.get("execution_settings") or {"default": {}}
    for settings in services.values():
        for name, value in UNASKED_SETTINGS.items():
            settings.setdefault(name, value)
    return prompt


def yaml_prompt(saved: Saved, api: Api) -> bytes:
    """Any other YAML stays as it is."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 2**20
    try:
        prompt = yaml.load(saved.text)
    except YAMLError:
        return saved.content
    is_a_prompt = (
        isinstance(prompt, dict) and isinstance(prompt.get("template"), str) and "name" in prompt
    )
    if not is_a_prompt or api.has_context or not api.sends_unasked:
        return saved.content
    before = repr(prompt)
    if repr(_with_unasked(prompt)) == before:
        return saved.content
    if "\n  - " in saved.text:
        yaml.indent(sequence=4, offset=2)
    yaml.dump(prompt, text := io.StringIO())
    return saved.with_text(text.getvalue())
