"""Imports and names

Each name is imported from where the modern SDK has it, under its new spelling. One that is gone is
marked, with what to write in its place.
"""

import re

import libcst as cst

from plandiff.environments.removed import advice_for
from plandiff.environments.requirements import SDK
from plandiff.porting import kinds
from plandiff.porting.editor import PORT_AGAIN, CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of

_OLD_BEHAVIORS = ("FunctionCallBehavior", "EnabledFunctions", "KernelFunctions")
# Applying these regular expressions in order turns an old name into the modern one.
_NAME_SUBSTITUTIONS = {
    "Skill": "Plugin",
    "skill": "plugin",
    "^SKFunction(Base)?$|^KernelFunctionBase$": "KernelFunction",
    "^sk_function$": "kernel_function",
    "^ContextVariables$|^SKContext$|^KernelContext$": "KernelArguments",
    "^AIRequestSettings$": "PromptExecutionSettings",
    "(?<=Chat|Text)RequestSettings$": "PromptExecutionSettings",
    "^SKBaseModel$": "KernelBaseModel",
    "^ChatRole$": "AuthorRole",
    "^(OpenAI|Azure)(?=(Streaming)?ChatMessageContent$)": "",
    f"^({'|'.join(_OLD_BEHAVIORS)})$": "FunctionChoiceBehavior",
    "^experimental_(function|class)$": "experimental",
    **{f"^{old}$": modern for old, modern in kinds.ERRORS.items()},
}
# In the releases that had contexts, these names meant other classes than they mean today.
_REUSED_NAMES = ("PromptTemplateConfig", "ChatMessage")
# This maps a kind of object and an old member to the modern member, where only the name changed.
_RENAMED_MEMBERS = {
    ("kernel", "clear_all_services"): "remove_all_services",
    ("function", "is_semantic"): "is_prompt",
    ("function", "skill_name"): "plugin_name",
}


def _rewrite_sdk_name(editor: Editor, node: cst.Name | cst.Attribute) -> cst.CSTNode | str | None:
    """Rewrite a name imported from the SDK into its modern name, and import that.

    A name that is still valid stays. Raise CannotRewrite if the modern SDK has no counterpart.
    """
    values = editor.values
    if type(node) is cst.Name and (not values.is_a_variable(node) or values.is_binding(node)):
        return node
    value = values.of(node)
    if value.kind != "sdk" or values.is_binding(node) or not _is_imported(editor, node):
        return None
    if not _has_changed_meaning(editor, value.name, value.leaf):
        if editor.app.modern_sdk.has(value.name):
            return node
        modern_name = _find_modern_name(editor, node, value.leaf)
        if modern_name is not None:
            return editor.import_name(modern_name)
    is_class_member = type(node) is cst.Attribute and values.of(node.value).leaf[:1].isupper()
    if is_class_member:
        # The class's name is a child of this node, and is rewritten in turn.
        return None
    advice = advice_for(value.leaf) or (
        f"it was a helper of the SDK's own, so copy it from {SDK}=={editor.api.release}"
    )
    raise CannotRewrite(f"the modern SDK has no `{value.leaf}` like this; {advice}")


def _rename_member(editor: Editor, node: cst.Attribute) -> cst.CSTNode | None:
    name = _RENAMED_MEMBERS.get((editor.values.of(node.value).kind, node.attr.value))
    return editor.rewrite_children(node).with_changes(attr=cst.Name(name)) if name else None


def _has_changed_meaning(editor: Editor, full_name: str, short_name: str) -> bool:
    """Check whether a name means an old class that is not the modern class of the same name."""
    is_from_modern_module = ".prompt_template." in full_name or ".exceptions." in full_name
    return editor.api.has_context and short_name in _REUSED_NAMES and not is_from_modern_module


def _is_imported(editor: Editor, node: cst.Name | cst.Attribute) -> bool:
    """Check whether an import binds the first name of a dotted name.

    A variable that merely holds something from the SDK is rewritten where it is assigned.
    """
    bindings = editor.values.bindings(dotted_name_of(node).partition(".")[0], node)
    return any(editor.values.enclosing(binding, cst.ImportAlias) for binding in bindings)


def _find_modern_name(editor: Editor, node: cst.CSTNode, short_name: str) -> str | None:
    """Return the full modern name for the old name that `node` uses, or None if there is none.

    The constructor of a context or a behavior has none, since the modern one takes other arguments.
    """
    is_called = type(editor.values.parent[node]) is cst.Call
    if is_called and short_name in (*kinds.CONTEXTS, "ContextVariables", *_OLD_BEHAVIORS):
        return None
    if short_name in kinds.CONTEXTS and _annotates_a_result(editor, node):
        short_name = "FunctionResult"
    for pattern, replacement in _NAME_SUBSTITUTIONS.items():
        short_name = re.sub(pattern, replacement, short_name)
    return editor.app.modern_sdk.find(short_name)


def _annotates_a_result(editor: Editor, node: cst.CSTNode) -> bool:
    """Check whether a node is in the annotation of a value that is the result of a call.

    A context was both what a function was given and what it returned, which are now two classes.
    """
    values = editor.values
    annotation = values.enclosing(node, cst.Annotation)
    if annotation is None:
        return False
    match values.parent[annotation]:
        case cst.Param(name=name) | cst.AnnAssign(target=name):
            return values.of(name).kind == "result"
        case cst.FunctionDef() as function:
            return values.returned(function).kind == "result"
    return False


def _rewrite_quoted_annotation(editor: Editor, node: cst.SimpleString) -> cst.CSTNode | None:
    """Rewrite the SDK's old names inside a string annotation, and import the modern ones."""

    def rename(match: re.Match[str]) -> str:
        """Return the modern name for one dotted name of the annotation, or the name unchanged."""
        value = editor.values.resolve_quoted_name(match[0], node)
        is_stale = value.kind == "sdk" and not editor.app.modern_sdk.has(value.name)
        modern_name = _find_modern_name(editor, node, value.leaf) if is_stale else None
        return editor.import_name(modern_name) if modern_name else match[0]

    if type(editor.values.parent[node]) is not cst.Annotation:
        return None
    new_value = re.sub(r"[\w.]+", rename, node.value)
    return None if new_value == node.value else node.with_changes(value=new_value)


def _keep_import(editor: Editor, node: cst.Import | cst.ImportFrom) -> cst.CSTNode:
    """Return an import unchanged. Imports are fixed last, when the names still in use are known.

    Raise CannotRewrite for an `import *` from the SDK whose names may have changed.
    """
    if isinstance(node, cst.ImportFrom) and isinstance(node.names, cst.ImportStar):
        module = editor.values.module_of(node)
        if module.kind == "sdk" and (
            editor.api.has_context or not editor.app.modern_sdk.has(module.name)
        ):
            raise CannotRewrite(
                f"names from `import *` cannot be ported; import them one by one, {PORT_AGAIN}"
            )
    return node


RULES = [
    (cst.Name, _rewrite_sdk_name),
    (cst.Attribute, _rewrite_sdk_name),
    (cst.Attribute, _rename_member),
    (cst.SimpleString, _rewrite_quoted_annotation),
    (cst.Import, _keep_import),
    (cst.ImportFrom, _keep_import),
]
