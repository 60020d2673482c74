"""Execution settings

The old SDK sent `max_tokens: 256` and `temperature: 0` unless it was told otherwise, and the modern
one sends neither, so they are written out. `stop_sequences` is now `stop`.
"""

import re
from collections.abc import Mapping
from typing import TypeVar

import libcst as cst

from plandiff.environments.history import IMPLICIT_SETTINGS, ReleaseBehavior
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of, keyword_argument, keywords_of

T = TypeVar("T")

_SETTINGS_CLASS = re.compile(r"((OpenAI|Azure)(Chat|Text)?)?PromptExecutionSettings")
_RENAMED_SETTINGS = {"stop_sequences": "stop", "token_selection_biases": "logit_bias"}
_REMOVED_SETTINGS = (
    "auto_invoke_kernel_functions",
    "max_auto_invoke_attempts",
    "function_call_behavior",
)


def rename_settings(settings: Mapping[str, T], api: ReleaseBehavior) -> dict[str, T]:
    """Return settings under their modern names, if the old release acted on the old names."""
    new_names = _RENAMED_SETTINGS if api.knows_stop_sequences else {}
    return {new_names.get(name, name): value for name, value in settings.items()}


def settings_code(editor: Editor, settings: dict[str, str]) -> str:
    """Return code that constructs PromptExecutionSettings from the code of each setting.

    The defaults that the old SDK sent are written out, unless `settings` overrides them.
    """
    old_defaults = {name: repr(value) for name, value in IMPLICIT_SETTINGS.items()}
    keywords = old_defaults | rename_settings(settings, editor.api)
    return editor.format_call(editor.import_from_sdk("PromptExecutionSettings"), **keywords)


def _add_old_defaults(editor: Editor, call: cst.Call) -> str | None:
    """Write out the old SDK's defaults where a call constructs or looks up execution settings.

    A constructor gets more keywords, and a lookup gets assignments after its statement. Raise
    CannotRewrite for a setting that the modern SDK has removed.
    """
    values = editor.values
    is_lookup = values.method(call, "kernel") == "get_prompt_execution_settings_from_service_id"
    if not (is_lookup or _SETTINGS_CLASS.fullmatch(values.of(call.func).leaf)):
        return None
    for name in _REMOVED_SETTINGS:
        if keyword_argument(call, name):
            raise CannotRewrite(f"`{name}` is gone; set `function_choice_behavior` instead")
    if not editor.api.sends_implicit_settings or any(arg.star for arg in call.args):
        return None

    target = values.target_of(call)
    already_set = {*keywords_of(call), *_assigned_attributes(editor, target)}
    missing = {
        name: repr(value) for name, value in IMPLICIT_SETTINGS.items() if name not in already_set
    }
    if not missing or keyword_argument(call, "extension_data"):
        return None
    if not is_lookup:
        bound = editor.bind_arguments(call, "service_id", allow_unknown=True)
        keywords = {name: editor.new_code(value) for name, value in bound.items()}
        return editor.format_call(editor.new_code(call.func), **keywords, **missing)
    if target and editor.standalone_statement(call):
        for name, value in missing.items():
            editor.insert_after(f"{dotted_name_of(target)}.{name} = {value}")
    return None


def _assigned_attributes(editor: Editor, variable: cst.Name | cst.Attribute | None) -> list[str]:
    """Return each `name` for which the source has an assignment to `variable.name`."""
    if variable is None:
        return []
    values = editor.values
    parents = [values.parent[use] for use in values.uses(variable)]
    return [p.attr.value for p in parents if type(p) is cst.Attribute and values.is_binding(p)]


RULES = [(cst.Call, _add_old_defaults)]
