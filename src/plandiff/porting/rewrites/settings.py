"""Execution settings

The old SDK sent `max_tokens: 256` and `temperature: 0` unless it was told otherwise, and the modern
one sends neither, so they are written out, also in settings that a service or the kernel makes.
`stop_sequences` is now `stop`.
"""

from collections.abc import Mapping
from typing import TypeVar

import libcst as cst

from plandiff.environments.history import IMPLICIT_SETTINGS, ReleaseBehavior
from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import Editor
from plandiff.porting.trees import dotted_name_of, keyword_argument, keywords_of, with_keywords_for

T = TypeVar("T")

_RENAMED_SETTINGS = {"stop_sequences": "stop", "token_selection_biases": "logit_bias"}
# These old classes were for any service, and their fields could be set one by one.
_OLD_CLASSES = {
    "ChatRequestSettings": "OpenAIChatPromptExecutionSettings",
    "CompleteRequestSettings": "OpenAITextPromptExecutionSettings",
}
_RENAMED_METHODS = {
    "instantiate_request_settings": "instantiate_prompt_execution_settings",
    "get_request_settings_class": "get_prompt_execution_settings_class",
}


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


def _add_old_defaults(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Write out the old SDK's defaults where a call makes or looks up execution settings.

    A call that takes settings gets more keywords. A lookup gets assignments after its statement,
    or else a copy with the defaults.
    """
    values = editor.values
    settings = values.of(call)
    if settings.kind != "settings" or settings.origin is not call:
        return None
    if not editor.api.sends_implicit_settings or any(arg.star for arg in call.args):
        return None
    target, new = values.target_of(call), editor.rewrite(call)
    already_set = {*keywords_of(new), *_assigned_attributes(editor, target)}
    if isinstance(
        extension := values.of(keyword_argument(call, "extension_data")).origin, cst.Dict
    ):
        already_set |= {
            values.constant(getattr(entry, "key", None)) for entry in extension.elements
        }
    elif keyword_argument(call, "extension_data"):
        return new
    defaults: dict[str, object] = {**IMPLICIT_SETTINGS}
    # This one used to start as an empty dict, which code could fill.
    if any(
        type(values.parent[use]) is cst.Subscript for use in values.attributes.get("logit_bias", ())
    ):
        defaults["logit_bias"] = {}
    missing = {name: value for name, value in defaults.items() if name not in already_set}

    if not values.method(call, "kernel"):
        for name, value in missing.items():
            new = editor.with_keyword(new, name, py.value(value))
    elif target and editor.standalone_statement(call):
        for name, value in missing.items():
            editor.insert_after(f"{dotted_name_of(target)}.{name} = {py.value(value)}")
    elif dotted_name_of(getattr(values.parent[call], "attr", None)) != "model_copy":
        copy = f"{editor.code_of(new)}.model_copy(update={py.value(missing)})"
        return cst.parse_expression(copy)
    return new


def _rewrite_old_class(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Rewrite `ChatRequestSettings(...)` or `CompleteRequestSettings(...)`."""
    modern_class = _OLD_CLASSES.get(editor.values.of(call.func).leaf)
    if modern_class is None:
        return None
    named = with_keywords_for(
        call, ["temperature", "top_p", "presence_penalty", "frequency_penalty"]
    )
    args = [
        arg.with_changes(keyword=cst.Name(_RENAMED_SETTINGS[name]))
        if name in _RENAMED_SETTINGS
        else arg
        for arg, name in zip(map(editor.rewrite, named.args), keywords_of(named), strict=True)
    ]
    return call.with_changes(func=cst.Name(editor.import_from_sdk(modern_class)), args=args)


def _rename_member(editor: Editor, node: cst.Attribute) -> cst.CSTNode | None:
    """Rename an old field of some settings, or a service's old method that makes settings."""
    values = editor.values
    name = _RENAMED_METHODS.get(values.method(node, "service"))
    if editor.api.knows_stop_sequences and name is None:
        name = _RENAMED_SETTINGS.get(values.method(node, "settings"))
    return editor.rewrite_children(node).with_changes(attr=cst.Name(name)) if name else None


def _assigned_attributes(editor: Editor, variable: cst.Name | cst.Attribute | None) -> list[str]:
    """Return each `name` for which the source has an assignment to `variable.name`."""
    if variable is None:
        return []
    values = editor.values
    parents = [values.parent[use] for use in values.uses(variable)]
    return [p.attr.value for p in parents if type(p) is cst.Attribute and values.is_binding(p)]


RULES = [
    (cst.Call, _add_old_defaults),
    (cst.Call, _rewrite_old_class),
    (cst.Attribute, _rename_member),
]
