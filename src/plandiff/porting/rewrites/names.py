"""Imports and names

Each name is imported from where the modern SDK has it, under its new spelling. One that is gone is
marked, and so is a kernel's method that no other rewrite knows.
"""

import re

import libcst as cst

from plandiff.porting import kinds
from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.trees import dotted

_RESPELT = {
    "Skill": "Plugin",
    "skill": "plugin",
    "^SKFunction(Base)?$|^KernelFunctionBase$": "KernelFunction",
    "^sk_function$": "kernel_function",
    "^ContextVariables$|^SKContext$|^KernelContext$": "KernelArguments",
    "^AIRequestSettings$": "PromptExecutionSettings",
    "(?<=Chat|Text)RequestSettings$": "PromptExecutionSettings",
    "^SKBaseModel$": "KernelBaseModel",
    "^ChatRole$": "AuthorRole",
    "^OpenAIChatMessageContent$": "ChatMessageContent",
}
# With a context, these were other things than their namesakes are.
_FALSE_FRIENDS = ("PromptTemplateConfig", "KernelException", "ChatMessage")
_ADVICE = {
    "Planner|^Plan$": "call the functions in turn, or let the model call them",
    "Template|SemanticFunction": "use `kernel.add_function`, and keep a chat in a ChatHistory",
    "FunctionCallBehavior|tool_call_object": "set `function_choice_behavior` in the settings",
    "from_dot_env": "read these settings with `dotenv_values`",
}
_STILL_THE_KERNELS = re.compile(
    r"invoke\w*|(add|get|remove)_(all_)?(service|plugin|filter)s?|(add|get)_functions?|plugins|services"
    r"|get_(function_from|list_of|full_list|prompt_execution|services_by)\w*|add_plugin_from_openapi"
    r"|select_ai_service|ai_service_selector|clone|as_mcp_server|add_embedding_to_object|\w*filters?"
    r"|construct_call_stack|model_\w+"
)
# Only an old kernel has such methods, so they are marked even where the object is unknown.
_UNMISTAKABLE = re.compile(
    r"import_(semantic|native)_(skill|plugin)_from_directory|(create|register)_semantic_function"
    r"|add_(chat|text_completion|text_embedding_generation)_service|create_new_context|import_skill"
    r"|create_plan_async|register_memory_store|import_plugin_from_\w+|create_function_from_prompt"
)


def _name(code: Editor, node: cst.Name | cst.Attribute) -> cst.CSTNode | str | None:
    values = code.values
    if type(node) is cst.Name and (not values.is_a_variable(node) or values.is_binding(node)):
        return node
    value = values.of(node)
    if value.kind != "sdk" or values.is_binding(node) or not _is_imported(code, node):
        return None
    is_another_thing = code.api.has_context and value.leaf in _FALSE_FRIENDS
    is_another_thing &= ".prompt_template." not in value.name and ".exceptions." not in value.name
    if code.app.sdk.has(value.name) and not is_another_thing:
        return node
    if (home := None if is_another_thing else _home(code, node, value.leaf)) is not None:
        return code.name(home)
    owner = values.of(node.value) if type(node) is cst.Attribute else None
    if owner and owner.leaf[:1].isupper():
        # A member of a class, which is rewritten in turn.
        return None
    advice = (text for pattern, text in _ADVICE.items() if re.search(pattern, value.leaf))
    raise ByHand(f"the modern SDK has no `{value.leaf}` like this; {next(advice, 'replace it')}")


def _is_imported(code: Editor, node: cst.Name | cst.Attribute) -> bool:
    """A variable that merely holds one of the SDK's things is rewritten where it is set."""
    bindings = code.values.bindings(dotted(node).partition(".")[0], node)
    return any(code.values.enclosing(binding, cst.ImportAlias) for binding in bindings)


def _home(code: Editor, node: cst.CSTNode, leaf: str) -> str | None:
    if leaf in kinds.CONTEXTS and _holds_a_result(code, node):
        leaf = "FunctionResult"
    for old, new in _RESPELT.items():
        leaf = re.sub(old, new, leaf)
    is_called = type(code.values.parent[node]) is cst.Call
    return None if is_called and leaf == "KernelArguments" else code.app.sdk.find(leaf)


def _holds_a_result(code: Editor, node: cst.CSTNode) -> bool:
    """A context was both what a function was given and what it gave."""
    values = code.values
    annotation = values.enclosing(node, cst.Annotation)
    match values.parent[annotation] if annotation else None:
        case cst.Param(name=name) | cst.AnnAssign(target=name):
            return values.of(name).kind == "result"
        case cst.FunctionDef() as function:
            return values.returned(function).kind == "result"
    return False


def _quoted(code: Editor, node: cst.SimpleString) -> cst.CSTNode | None:
    def renamed(found: re.Match[str]) -> str:
        value = code.values.spelt(found[0], node)
        is_stale = value.kind == "sdk" and not code.app.sdk.has(value.name)
        home = _home(code, node, value.leaf) if is_stale else None
        return code.name(home) if home else found[0]

    if type(code.values.parent[node]) is not cst.Annotation:
        return None
    new = re.sub(r"[\w.]+", renamed, node.value)
    return None if new == node.value else node.with_changes(value=new)


def _member(code: Editor, node: cst.Attribute) -> None:
    owner, name = code.values.of(node.value), node.attr.value
    is_the_sdks_own = owner.kind == "kernel" and (owner.name or not owner.origin)
    is_known = _STILL_THE_KERNELS.fullmatch(name) or name in code.values.patched
    is_gone = is_the_sdks_own and not is_known
    if is_gone or (owner.kind == "kernel" and _UNMISTAKABLE.fullmatch(name)):
        raise ByHand(f"a modern kernel has no `{name}`")
    if not owner.kind and _UNMISTAKABLE.fullmatch(name):
        raise ByHand(f"if this is the SDK's `{name}`, annotate the object and port again")


def _import(code: Editor, node: cst.Import | cst.ImportFrom) -> cst.CSTNode:
    """It is mended last, when it is known which of its names are still used."""
    if isinstance(node, cst.ImportFrom) and isinstance(node.names, cst.ImportStar):
        module = code.values.module_of(node)
        if module.kind == "sdk" and (code.api.has_context or not code.app.sdk.has(module.name)):
            raise ByHand("import the names one by one, and run `plandiff port` again")
    return node


RULES = [
    (cst.Name, _name),
    (cst.Attribute, _name),
    (cst.Attribute, _member),
    (cst.SimpleString, _quoted),
    (cst.Import, _import),
    (cst.ImportFrom, _import),
]
