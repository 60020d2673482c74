"""Templates made by hand, and chat templates

A template, its config and `register_semantic_function` become one `add_function`. A chat template
kept every turn, so it becomes a `ChatHistory`. A small generated module has the function send that
history and add to it.
"""

from typing import NamedTuple

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting import kinds
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.modules import import_helper
from plandiff.porting.rewrites.settings import settings_code
from plandiff.porting.trees import DROP, find_argument, keyword_argument, keywords_of
from plandiff.porting.values import Values

_REGISTER = "register_semantic_function"
_SYSTEM_PROMPT = "chat_system_prompt"
_CONFIG_KEYWORDS = {"completion", "execution_settings", "description", "type", "schema"}
_HISTORY_METHODS = ("add_system_message", "add_user_message", "add_assistant_message")
_BY_HAND = (
    "`kernel.add_function(plugin_name=..., function_name=..., prompt=..., "
    "prompt_execution_settings=...)` now does this in one call, and a chat is kept in a ChatHistory"
)
_CHAT_MODULE = '''\
"""Let a prompt function hold a conversation."""

from html import unescape

from semantic_kernel import Kernel
from semantic_kernel.contents import AuthorRole, ChatHistory
from semantic_kernel.filters import FilterTypes
from semantic_kernel.functions import KernelFunction


def keep_chat(kernel: Kernel, history: ChatHistory, function: KernelFunction) -> KernelFunction:
    """Make each call of the function send the history, and add its prompt and reply to that."""

    async def send_history(context, next) -> None:
        await next(context)
        if context.function.metadata is function.metadata:
            if not history.messages or history.messages[-1].role != AuthorRole.USER:
                history.add_user_message(unescape(context.rendered_prompt))
            context.rendered_prompt = history.to_prompt()

    async def add_reply(context, next) -> None:
        await next(context)
        if context.function.metadata is function.metadata and not context.is_streaming:
            history.add_assistant_message(str(context.result))

    kernel.add_filter(FilterTypes.PROMPT_RENDERING, send_history)
    kernel.add_filter(FilterTypes.FUNCTION_INVOCATION, add_reply)
    return function
'''


class _Registration(NamedTuple):
    """A _Registration holds the calls that together made one prompt function."""

    call: cst.Call
    function_config: cst.Call
    config: cst.Call
    template: cst.Call


def _registration_of(values: Values, call: cst.Call) -> _Registration | None:
    """Return the parts of a call of `register_semantic_function`, if all of them can be ported."""
    function_config = values.of(find_argument(call, 2, "function_config")).origin
    if not isinstance(function_config, cst.Call):
        return None
    config = find_argument(function_config, 0, "prompt_template_config")
    template = find_argument(function_config, 1, "prompt_template")
    config_call, template_call = values.of(config).origin, values.of(template).origin
    if not (isinstance(config_call, cst.Call) and isinstance(template_call, cst.Call)):
        return None
    if (values.of(config).kind, values.of(template).kind) != ("config", "template"):
        return None
    copied = config, template, find_argument(template_call, 0, "template")
    if not all(node and values.is_in_reach(node, call) for node in copied):
        return None
    is_constructed = values.of(config).name == "PromptTemplateConfig"
    if is_constructed and not {*keywords_of(config_call)} <= _CONFIG_KEYWORDS:
        return None
    return _Registration(call, function_config, config_call, template_call)


def _registration_with(editor: Editor, part: object) -> _Registration | None:
    """Return the registration that a call is a part of, or None if it is part of none."""
    values = editor.values
    found = (_registration_of(values, call) for call in values.calls_of("kernel", _REGISTER))
    return next((each for each in found if each and any(call is part for call in each)), None)


def _is_chat(values: Values, template: cst.Call) -> bool:
    return values.of(template).name in kinds.CHAT_TEMPLATES


def _rewrite_registration(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `register_semantic_function`, or raise CannotRewrite if its parts are unclear."""
    values = editor.values
    if values.method(call, "kernel") != _REGISTER:
        return None
    registration = _registration_of(values, call)
    if registration is None:
        raise CannotRewrite(_BY_HAND)
    bound = editor.bind_arguments(call, "plugin_name|skill_name function_name function_config")
    parts = editor.bind_arguments(
        registration.function_config, "prompt_template_config prompt_template"
    )
    text = find_argument(registration.template, 0, "template")
    description = keyword_argument(registration.config, "description")
    assert text is not None
    kernel, plugin = editor.new_receiver_code(call), bound.get("plugin_name")
    function = editor.format_call(
        f"{kernel}.add_function",
        plugin_name=editor.new_code(plugin) if plugin else py.value(editor.api.global_plugin),
        function_name=editor.new_code(bound["function_name"]),
        description=editor.new_code(description) if description else None,
        prompt=editor.new_code(text),
        prompt_execution_settings=editor.new_code(parts["prompt_template_config"]),
    )
    if not _is_chat(values, registration.template):
        return function
    streams = values.calls.get("run_stream_async") or values.calls.get("invoke_stream_async")
    if streams and editor.api.gives_plain_text:
        editor.add_todo(
            "a streamed reply is no longer added to this chat; after the stream, "
            "call `add_assistant_message` with its text"
        )
    keep_chat = import_helper(editor, "chat_function", _CHAT_MODULE, "keep_chat")
    return editor.format_call(
        keep_chat, kernel, editor.new_code(parts["prompt_template"]), function
    )


def _settings_call(values: Values, config: cst.Call) -> cst.Call | None:
    """Return the call whose keywords are a config's settings, or None if it has no such call."""
    if values.of(config).name != "PromptTemplateConfig":
        return config
    completion = values.of(keyword_argument(config, "completion")).origin
    return completion if isinstance(completion, cst.Call) else None


def _rewrite_config(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite the config of a registered function, or its `completion`, into execution settings."""
    values = editor.values
    leaf = values.of(call.func).leaf
    if not editor.api.has_context or not (
        leaf == "CompletionConfig" or values.of(call).kind == "config"
    ):
        return None
    if leaf == "PromptTemplateConfig":
        if not _registration_with(editor, call):
            return None
        settings = keyword_argument(call, "completion", "execution_settings")
        return editor.new_code(settings) if settings else settings_code(editor, {})
    if not leaf or (leaf != "CompletionConfig" and not _registration_with(editor, call)):
        return None
    bound = editor.bind_arguments(call, "temperature top_p", allow_unknown=True)
    bound.pop(_SYSTEM_PROMPT, None)
    if "function_call" in bound:
        raise CannotRewrite(
            "set `function_choice_behavior=FunctionChoiceBehavior.Auto()` in place of "
            "`function_call`"
        )
    return settings_code(editor, {name: editor.new_code(value) for name, value in bound.items()})


def _rewrite_chat_template(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a chat template into the ChatHistory that holds its turns."""
    values = editor.values
    if values.of(call.func).leaf not in kinds.CHAT_TEMPLATES:
        return None
    if (registration := _registration_with(editor, call)) is None:
        raise CannotRewrite(_BY_HAND)
    settings = _settings_call(values, registration.config)
    # Once a config took any settings, its system prompt was read only on request.
    is_read = editor.api.knows_stop_sequences or keyword_argument(call, "parse_chat_system_prompt")
    system = keyword_argument(settings, _SYSTEM_PROMPT) if settings and is_read else None
    return editor.format_call(
        editor.import_from_sdk("ChatHistory"),
        system_message=editor.new_code(system) if system else None,
    )


def _check_template_member(editor: Editor, node: cst.Attribute) -> cst.CSTNode | None:
    """Keep the methods that a ChatHistory shares with a chat template, and mark the other uses."""
    values = editor.values
    name = values.method(node, "template")
    if not name or not editor.api.has_context:
        return None
    call = values.parent[node]
    if name not in _HISTORY_METHODS or not isinstance(call, cst.Call):
        raise CannotRewrite(
            f"a template has no `{name}` now; a chat's turns are in its ChatHistory's `messages`"
        )
    if "{{" in (values.constant(find_argument(call, 0, "message")) or ""):
        raise CannotRewrite(
            "a message is no longer a template; fill in its variables with an f-string"
        )
    if keyword_argument(call, "message"):
        raise CannotRewrite("pass the message without `message=`")
    return None


def _drop_needless_part(editor: Editor, statement: cst.Assign) -> cst.CSTNode | None:
    """Return DROP for the assignment of a part whose arguments go straight to `add_function`."""
    values, call = editor.values, statement.value
    if not isinstance(call, cst.Call) or values.of(call).kind not in (
        "function_config",
        "template",
    ):
        return None
    if not values.of(call.func).leaf or _is_chat(values, call):
        return None
    return DROP if _registration_with(editor, call) else None


RULES = [
    (cst.Call, _rewrite_registration),
    (cst.Call, _rewrite_config),
    (cst.Call, _rewrite_chat_template),
    (cst.Attribute, _check_template_member),
    (cst.Assign, _drop_needless_part),
]
