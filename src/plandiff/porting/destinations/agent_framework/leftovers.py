"""Names, and what is left

A class in an annotation gets its counterpart, and a variable that only served the kernel is
dropped. Any other name of the SDK's, and any other member of one of its objects, is marked with the
construct to use.
"""

import re

import libcst as cst

from plandiff.porting.destinations.agent_framework.kernels import kernels_of
from plandiff.porting.destinations.agent_framework.objects import CLIENT, FRAMEWORK, MESSAGE
from plandiff.porting.destinations.agent_framework.options import OPTIONS
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import DROP, dotted_name_of, walk
from plandiff.porting.values import Values

# Each pattern for a class of the SDK's has the code of its counterpart, with dotted names to
# import.
_COUNTERPARTS = {
    "Kernel|(OpenAI|Azure)ChatCompletion|ChatCompletionClientBase": CLIENT,
    "ChatCompletionAgent|Agent": f"{FRAMEWORK}.Agent",
    "(ChatHistory)?AgentThread": f"{FRAMEWORK}.AgentSession",
    "AgentResponseItem": f"{FRAMEWORK}.AgentResponse",
    "ChatHistory": f"list[{MESSAGE}]",
    "ChatMessageContent": MESSAGE,
    "StreamingChatMessageContent": f"{FRAMEWORK}.ChatResponseUpdate",
    "(OpenAIChat|AzureChat)?PromptExecutionSettings": OPTIONS,
    "KernelArguments": "dict[str, typing.Any]",
    "KernelFunction(FromPrompt)?": "collections.abc.Callable[..., typing.Any]",
    "FunctionResult|KernelPlugin": "typing.Any",
    "AuthorRole": "str",
    "(Auto)?FunctionInvocationContext": f"{FRAMEWORK}.FunctionInvocationContext",
}
# These have the same use as their counterparts, so they are replaced outside annotations too.
_EQUIVALENTS = {
    "KernelBaseModel": "pydantic.BaseModel",
    "ServiceResponseException": f"{FRAMEWORK}.exceptions.ChatClientException",
}
_ORCHESTRATIONS = "from the package agent-framework-orchestrations"
# The first pattern that is found in a name's full path has the advice for it.
_ADVICE = {
    "Sequential": f"use `SequentialBuilder`, {_ORCHESTRATIONS}; each agent sees the whole chat",
    "Concurrent": f"use `ConcurrentBuilder`, {_ORCHESTRATIONS}",
    "Handoff": f"use `HandoffBuilder`, {_ORCHESTRATIONS}",
    "Magentic": f"use `MagenticBuilder`, {_ORCHESTRATIONS}",
    "GroupChat|Strategy|orchestration": (
        f"use `GroupChatBuilder`, {_ORCHESTRATIONS}, with a `selection_func` and a "
        "`termination_condition`"
    ),
    "Runtime": "a workflow needs no runtime; call `workflow.run`",
    "(?i:process)": "use `WorkflowBuilder`, with an `Executor` for each step",
    "AzureAI(Agent|Inference)": "use `FoundryAgent`, from agent_framework.foundry",
    "Assistant|Responses": "use an `Agent` on `OpenAIChatClient`, which speaks the Responses API",
    "Copilot": "use `CopilotStudioAgent`, from agent_framework.microsoft",
    "MCP": "use `MCPStdioTool` or `MCPStreamableHTTPTool`, and list it in an agent's `tools`",
    "Embedding": "use `OpenAIEmbeddingClient`, from agent_framework.openai",
    "(?i:memory|vector|collection|store)": (
        "use a vector collection such as `InMemoryCollection`, with a "
        "`VectorCollectionContextProvider` to give an agent its results"
    ),
    "Reducer": "give the agent a `compaction_strategy`, such as `SlidingWindowStrategy`",
    "TextCompletion": "the framework has only chat clients; use `OpenAIChatCompletionClient`",
    "ChatCompletion$": "use that vendor's client, such as `OllamaChatClient` or `AnthropicClient`",
    "Plugin$": "write what the app needs of it as `@tool` functions",
    "ContentFilter": "catch `OpenAIContentFilterException`, from agent_framework.openai",
    "Exception|Error": "a call now raises the function's own error, or a `ChatClientException`",
    "Content$": "use `Content`, which has a `type`, and a `from_` method for each",
    "Template|InputVariable": "write the prompt as a function that fills in an f-string",
    "ChoiceBehavior": 'list the tools under "tools" in the options, with a "tool_choice"',
    "Filter|Context$": "write middleware, and pass it to the agent or to `get_response`",
    "Settings$": "read these from `os.environ`, and pass them to the client",
    "": "use a chat client, a list of `Message` and plain functions in its place",
}
# This says what an object of each kind has become, and which of its members it has kept.
_OBJECTS = {
    "kernel": ("a chat client; pass it messages, and call plugins and prompts directly", ()),
    "service": ("a chat client, with `get_response`", ("client",)),
    "agent": ("an `Agent`, with `run` and `default_options`", ("name", "id", "description")),
    "thread": ("an `AgentSession`, which keeps its messages in `state`", ()),
    "history": ("a list of `Message`", dir(list)),
    "message": ("a `Message`, with `text` and `contents`", ()),
    "reply": ("an `AgentResponse`, with `text`, `messages` and `usage_details`", ()),
    "piece": ("an update, with `text` and `contents`", ()),
    "update": ("an update, with `text` and `contents`", ()),
    "result": ("the function's own value, or a prompt's text", ()),
    "settings": ("a dict of options", ()),
    "arguments": ("a dict", dir(dict)),
    "function": ("a plain function", ()),
    "plugin": ("the plugin's own object", ()),
    "config": ("part of the prompt's function", ()),
    "filter_context": (
        "a `FunctionInvocationContext`, with `function`, `arguments` and `result`",
        (),
    ),
    "filtered_function": ("a `FunctionTool`, whose `name` has the plugin's before it", ()),
}
# Calls of these have no effect that the app could miss.
_PURE_CALLS = re.compile(r"os\.path\.\w+|os\.getcwd|(pathlib\.)?Path|str")


def _rewrite_name(editor: Editor, node: cst.Name | cst.Attribute) -> cst.CSTNode | str | None:
    """Rewrite one of the SDK's names into its counterpart, or raise CannotRewrite with advice."""
    values = editor.values
    value = values.of(node)
    if value.kind != "sdk" or values.is_binding(node):
        return None
    bindings = values.bindings(dotted_name_of(node).partition(".")[0], node)
    if not any(values.enclosing(binding, cst.ImportAlias) for binding in bindings):
        return None
    code = _EQUIVALENTS.get(value.leaf)
    if values.enclosing(node, cst.Annotation):
        code = code or _counterpart(value.leaf)
    if value.leaf == "KernelInvokeException" and _guards_only_calls(editor, node):
        return "Exception"
    if code:
        return _with_imports(editor, code)
    advice = next(text for pattern, text in _ADVICE.items() if re.search(pattern, value.name))
    raise CannotRewrite(f"the framework has no `{value.leaf}`; {advice}")


def _counterpart(name: str) -> str | None:
    return next((code for each, code in _COUNTERPARTS.items() if re.fullmatch(each, name)), None)


def _with_imports(editor: Editor, code: str) -> str:
    """Return code with each of its dotted names imported."""
    return re.sub(r"\w+(\.\w+)+", lambda name: editor.import_name(name[0]), code)


def _guards_only_calls(editor: Editor, caught: cst.CSTNode) -> bool:
    """Check whether an error is caught unseen, around nothing that can fail but a kernel's calls.

    The SDK wrapped any error of a function, so to catch every error there comes to the same.
    """
    values = editor.values
    holder = values.parent[caught]
    is_handler = isinstance(holder, cst.ExceptHandler) and not holder.name
    is_suppressed = isinstance(holder, cst.Arg) and _is_call_of(values.parent[holder], "suppress")
    statement = values.enclosing(caught, cst.Try, cst.With)
    if not (is_handler or is_suppressed) or not isinstance(statement, cst.Try | cst.With):
        return False
    return not any(_may_fail_by_itself(values, node) for node in walk(statement.body))


def _may_fail_by_itself(values: Values, node: cst.CSTNode) -> bool:
    """Check whether a node is the app's own code, of a kind that raises errors."""
    if isinstance(node, cst.Call):
        is_the_sdks = values.of(node.func).kind == "sdk" or values.method(node, "kernel")
        return not (is_the_sdks or _is_call_of(node, "str", "print", "first_item"))
    if isinstance(node, cst.Subscript):
        return not values.of(node).kind
    return isinstance(node, cst.Raise | cst.Assert | cst.BinaryOperation)


def _is_call_of(node: cst.CSTNode, *names: str) -> bool:
    return isinstance(node, cst.Call) and dotted_name_of(node.func).rpartition(".")[2] in names


def _rewrite_quoted_annotation(editor: Editor, node: cst.SimpleString) -> cst.CSTNode | None:
    """Rewrite the SDK's classes inside a string annotation."""

    def rename(match: re.Match[str]) -> str:
        code = _counterpart(editor.values.resolve_quoted_name(match[0], node).leaf)
        return _with_imports(editor, code) if code else match[0]

    if not isinstance(editor.values.parent[node], cst.Annotation):
        return None
    new_value = re.sub(r"[\w.]+", rename, node.value)
    return None if new_value == node.value else node.with_changes(value=new_value)


def _mark_member(editor: Editor, member: cst.Attribute) -> None:
    """Raise CannotRewrite for a member that an object's counterpart does not have."""
    what, kept = _OBJECTS.get(editor.values.of(member.value).kind, ("", ()))
    call = editor.values.parent[member]
    if what and member.attr.value not in kept:
        problems = kernels_of(editor.app).problems
        problem = problems.get(call) if isinstance(call, cst.Call) else None
        raise CannotRewrite(
            problem or f"there is no `{member.attr.value}`, since this is now {what}"
        )


def _drop_dead_assignment(
    editor: Editor, statement: cst.Assign | cst.AnnAssign
) -> cst.CSTNode | None:
    """Drop the assignment of a variable that only the kernel had a use for."""
    values, kernels, value = editor.values, kernels_of(editor.app), statement.value
    target = values.target_of(value) if value else None
    if value is None or target is None or not kernels.is_dead(target):
        return None
    for node in walk(value):
        is_the_sdks = isinstance(node, cst.Call) and (
            values.of(node.func).kind == "sdk" or values.of(node).kind in ("settings", "plugin")
        )
        is_pure = isinstance(node, cst.Call) and _PURE_CALLS.fullmatch(dotted_name_of(node.func))
        if isinstance(node, cst.Call | cst.Await) and not (is_the_sdks or is_pure):
            return None
    kernels.decisions.consume(value)
    return DROP


RULES = [
    (cst.Name, _rewrite_name),
    (cst.Attribute, _rewrite_name),
    (cst.Attribute, _mark_member),
    (cst.SimpleString, _rewrite_quoted_annotation),
    (cst.Assign, _drop_dead_assignment),
    (cst.AnnAssign, _drop_dead_assignment),
]
