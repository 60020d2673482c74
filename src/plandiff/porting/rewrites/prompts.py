"""Prompts made in code

They are added with `add_function`, under the settings that the old SDK sent for them, asked or not.
A prompt in a YAML string is ported like one in a file.
Where a context folded the names of variables, the template's are put in lower case.
"""

import re
from functools import lru_cache

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.kinds import CHAT_TEMPLATES
from plandiff.porting.prompt_uses import prompt_uses
from plandiff.porting.rewrites.prompt_folders import port_yaml_text
from plandiff.porting.rewrites.settings import settings_code
from plandiff.porting.rewrites.templates import port_template
from plandiff.porting.trees import dotted_name_of, find_argument, keyword_argument, keywords_of
from plandiff.porting.values import Values

# These are the parameters of the old methods, in the form that `Editor.bind_arguments` takes.
_SEMANTIC_FUNCTION_SIGNATURE = (
    "prompt|prompt_template function_name plugin_name|skill_name description "
    "max_tokens temperature top_p presence_penalty frequency_penalty number_of_responses "
    "stop_sequences"
)
_FUNCTION_FROM_PROMPT_SIGNATURE = (
    "function_name plugin_name description prompt prompt_template_config prompt_execution_settings "
    "template_format prompt_template"
)
_ADD_FUNCTION_SIGNATURE = "plugin_name function function_name description prompt"
# Any other keyword of `create_function_from_prompt` or `add_function` is an execution setting.
_NON_SETTING_KEYWORDS = (*_FUNCTION_FROM_PROMPT_SIGNATURE.split(), "function", "return_plugin")
# An argument under one of these keywords brings its own execution settings.
_KEYWORDS_WITH_SETTINGS = ("prompt_template_config", "prompt_execution_settings", "prompt_template")
# This gives the position and the keyword at which each of these calls takes a template.
_TEMPLATE_PARAMETERS = {
    "create_semantic_function": (0, "prompt_template"),
    **dict.fromkeys(("PromptTemplateConfig", "PromptTemplate", *CHAT_TEMPLATES), (0, "template")),
}


def _rewrite_create_semantic_function(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `kernel.create_semantic_function` into `add_function`, with names and settings.

    A function with no name is named after the variable that it is assigned to. A template that
    is not a literal gets a TODO comment.
    """
    values = editor.values
    if values.method(call, "kernel") != "create_semantic_function":
        return None
    bound = editor.bind_arguments(call, _SEMANTIC_FUNCTION_SIGNATURE, allow_unknown=True)
    if not isinstance(values.of(bound.get("prompt")).origin, cst.BaseString):
        editor.add_todo(
            "check that this template's variables are in lower case, as its arguments are"
        )
    keywords = {name: editor.new_code(value) for name, value in bound.items()}
    kernel = editor.new_receiver_code(call)

    default_plugin = "Prompts"
    if "function_name" in keywords and editor.api.global_plugin:
        default_plugin = editor.api.global_plugin
    plugin_name = keywords.pop("plugin_name", py.literal(default_plugin))
    function_name = keywords.pop("function_name", None) or _default_function_name(editor, call)
    description = keywords.pop("description", None)
    prompt = keywords.pop("prompt")
    # The keywords that remain are execution settings.
    return editor.format_call(
        f"{kernel}.add_function",
        plugin_name=plugin_name,
        function_name=function_name,
        description=description,
        prompt=prompt,
        prompt_execution_settings=settings_code(editor, keywords),
    )


def _default_function_name(editor: Editor, call: cst.Call) -> str:
    """Return a string literal that names a prompt after its variable, or else a new name."""
    variable = dotted_name_of(editor.values.target_of(call)).rpartition(".")[2]
    name = re.sub(r"\W", "", variable, flags=re.ASCII)
    return py.literal(name or editor.unique_name("prompt", call))


def _rewrite_template_literal(
    editor: Editor, node: cst.SimpleString | cst.FormattedStringText
) -> cst.CSTNode | None:
    """Port a string, or a piece of an f-string, that the app uses as a prompt's template."""
    may_change = "{{" in node.value or "<" in node.value
    if not (may_change and _is_in_template(editor, node)):
        return None
    if isinstance(node, cst.SimpleString):
        template = port_template(node.raw_value, editor.api)
        new_value = node.value[: len(node.prefix)] + node.quote + template + node.quote
    else:
        new_value = port_template(node.value, editor.api)
    return None if new_value == node.value else node.with_changes(value=new_value)


def _is_in_template(editor: Editor, node: cst.CSTNode) -> bool:
    """Check whether a node is a prompt's template, or a part of one."""
    return not _template_literals(editor.values).isdisjoint([node, *editor.values.above(node)])


@lru_cache(maxsize=1)
def _template_literals(values: Values) -> set[object]:
    """Return the string literals that end up as a prompt's template, in any file of the app."""
    literals: set[object] = set()
    for function_name, (position, keyword) in _TEMPLATE_PARAMETERS.items():
        for call in values.calls.get(function_name, ()):
            is_sdk_call = values.method(call, "kernel") or values.of(call.func).leaf
            if is_sdk_call:
                origin = values.of(find_argument(call, position, keyword)).origin
                if isinstance(origin, cst.BaseString):
                    literals.add(origin)
    return literals


def _rewrite_function_from_prompt(editor: Editor, call: cst.Call) -> cst.CSTNode | str | None:
    """Rewrite `create_function_from_prompt` or `add_function`, for a release without contexts.

    Both become `add_function`. A prompt that has no settings object gets one, made of the call's
    loose settings and the old SDK's defaults.
    """
    method = editor.values.method(call, "kernel")
    if editor.api.has_context or method not in ("create_function_from_prompt", "add_function"):
        return None
    is_old_method = method != "add_function"
    signature = _FUNCTION_FROM_PROMPT_SIGNATURE if is_old_method else _ADD_FUNCTION_SIGNATURE
    bound = editor.bind_arguments(call, signature, allow_unknown=True)
    has_settings = any(keyword in bound for keyword in _KEYWORDS_WITH_SETTINGS)

    settings = None
    if "prompt" in bound and not has_settings and editor.api.sends_implicit_settings:
        names = [name for name in bound if name not in _NON_SETTING_KEYWORDS]
        settings = settings_code(editor, {name: editor.new_code(bound.pop(name)) for name in names})
    elif not is_old_method:
        return None
    elif all(arg.keyword for arg in call.args):
        return editor.rename_method(call, "add_function")
    keywords = {name: editor.new_code(value) for name, value in bound.items()}
    if settings:
        keywords["prompt_execution_settings"] = settings
    return editor.format_call(f"{editor.new_receiver_code(call)}.add_function", **keywords)


def _rewrite_invoke_prompt(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `kernel.invoke_prompt` to pass its arguments by name, since their order changed.

    A call that passes neither settings nor arguments also gets the old SDK's default settings.
    """
    api, method = editor.api, editor.values.method(call, "kernel")
    if not method.startswith("invoke_prompt") or api.has_context or not api.invokes_prompt_by_name:
        return None
    signature = "function_name plugin_name prompt arguments"
    bound = editor.bind_arguments(call, signature, allow_unknown=True)
    keywords = {name: editor.new_code(value) for name, value in bound.items()}
    if api.sends_implicit_settings and "settings" not in bound and "arguments" not in bound:
        keywords["settings"] = settings_code(editor, {})
    if [*keywords] == keywords_of(call):
        return None
    return editor.format_call(f"{editor.new_receiver_code(call)}.{method}", **keywords)


def _rewrite_prompt_function(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Give the old SDK's default settings to a `KernelFunctionFromPrompt(...)` that has none."""
    if editor.values.of(call.func).leaf not in ("KernelFunctionFromPrompt", "from_prompt"):
        return None
    has_settings = keyword_argument(call, *_KEYWORDS_WITH_SETTINGS)
    if has_settings or not editor.api.sends_implicit_settings or any(arg.star for arg in call.args):
        return None
    settings = settings_code(editor, {})
    return editor.with_keyword(editor.rewrite(call), "prompt_execution_settings", settings)


def _rewrite_function_from_yaml(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `kernel.create_function_from_yaml`, which also added the function to the kernel."""
    if editor.values.method(call, "kernel") != "create_function_from_yaml":
        return None
    bound = editor.bind_arguments(call, "text plugin_name")
    maker = f"{editor.import_from_sdk('KernelFunctionFromPrompt')}.from_yaml"
    return editor.format_call(
        f"{editor.new_receiver_code(call)}.add_function",
        editor.new_code(bound["plugin_name"]),
        editor.format_call(maker, editor.new_code(bound["text"])),
    )


def _rewrite_yaml_literal(editor: Editor, node: cst.SimpleString) -> cst.CSTNode | None:
    """Port a string that holds a prompt in YAML, as its file would be ported."""
    prompt = prompt_uses(editor.app).prompt_at(node) if "template" in node.value else None
    if prompt is None:
        return None
    try:
        text = port_yaml_text(prompt.yaml, editor.api, prompt.trusted)
    except ValueError as error:
        raise CannotRewrite(f"this prompt is left alone, since {error}") from error
    if text == prompt.yaml:
        return None
    if node.raw_value.replace("\r\n", "\n").removeprefix("\\\n") != prompt.yaml:
        return node.with_changes(value=py.literal(text))
    start = node.value[: node.value.index(node.quote) + len(node.quote)]
    continuation = "\\\n" if node.raw_value.startswith(("\\\n", "\\\r")) else ""
    newline = "\r\n" if "\r\n" in node.value else "\n"
    return node.with_changes(
        value=f"{start}{continuation}{text}{node.quote}".replace("\n", newline)
    )


def _rewrite_template_config(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Give the old SDK's default settings to a `PromptTemplateConfig(...)` that has none."""
    if editor.values.of(call.func).leaf != "PromptTemplateConfig" or editor.api.has_context:
        return None
    if not editor.api.sends_implicit_settings or keyword_argument(call, "execution_settings"):
        return None
    # What is unpacked here comes from a YAML file, which is ported by itself.
    if any(arg.star for arg in call.args):
        return None
    return editor.with_keyword(
        editor.rewrite(call), "execution_settings", settings_code(editor, {})
    )


RULES = [
    (cst.Call, _rewrite_create_semantic_function),
    (cst.Call, _rewrite_function_from_prompt),
    (cst.Call, _rewrite_invoke_prompt),
    (cst.Call, _rewrite_prompt_function),
    (cst.Call, _rewrite_function_from_yaml),
    (cst.Call, _rewrite_template_config),
    (cst.SimpleString, _rewrite_yaml_literal),
    (cst.SimpleString, _rewrite_template_literal),
    (cst.FormattedStringText, _rewrite_template_literal),
]
