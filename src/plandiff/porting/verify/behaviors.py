"""Find code that the modern SDK treats differently although no name or signature has changed.

Nothing in the installed packages' APIs shows these changes, so each was observed by running it.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from plandiff.environments.api import last_name
from plandiff.environments.history import AZURE_KEY_VARIABLE, ReleaseBehavior
from plandiff.environments.type_checker import union_members

_TAKES_PROMPT_ARGUMENTS = re.compile(r"KernelArguments|invoke(_prompt)?(_stream)?")
_AGENTS_OWN = ("messages", "thread", "history")
_OWN_PARAMETERS = (
    *("function", "arguments", "settings", "metadata", "kernel", *_AGENTS_OWN),
    *("function_name", "plugin_name", "prompt", "template_format", "return_function_results"),
)
# A plain container, unlike these, may as well be meant for a Python function as for a prompt.
_SDK_OBJECTS = ("ChatHistory", "FunctionResult", "ChatMessageContent")
_CONTAINERS = ("list", "dict", "tuple", "set")
_STRATEGIES = ("KernelFunctionSelectionStrategy", "KernelFunctionTerminationStrategy")
_AZURE_SERVICE = re.compile(r"Azure(ChatCompletion|TextCompletion|TextEmbedding)")
_AZURE_SIGN_INS = {"api_key", "ad_token", "ad_token_provider", "async_client", "credential", None}
_OPT_OUT = "allow_dangerously_set_content"


class Behaviors:
    """Behaviors finds the uses of the SDK whose meaning has changed since an app's old release."""

    def __init__(
        self, old: ReleaseBehavior, texts: Sequence[str], trees: Iterable[ast.Module]
    ) -> None:
        """`texts` holds the app's code, its prompt files and its samples of `.env`."""
        self._old = old
        whole = "\n".join(texts)
        self._template_variables = {
            name.lower() for name in re.findall(r"\{\{[^}]*?\$?(\w+)\s*\}\}", whole)
        }
        self._has_prompts = bool(
            self._template_variables or re.search(r"\bprompt\s*=|invoke_prompt", whole)
        )
        self._has_azure_key = AZURE_KEY_VARIABLE in whole
        # These are the variables that some prompt exempts from escaping. "" stands for all of them.
        self._trusted = {name for tree in trees for name in _trusted_in_code(tree)}
        self._trusted.update(*map(_trusted_in_data, texts))

    def probes(self, tree: ast.Module) -> Iterator[ast.expr]:
        """Yield the expressions whose types `findings` needs: what a prompt may be given."""
        return (value for _, value in _prompt_arguments(tree))

    def findings(
        self, tree: ast.Module, types: Mapping[ast.expr, str]
    ) -> Iterator[tuple[int, str]]:
        """Yield the line and the advice for each such use in one script."""
        if self._has_prompts:
            yield from self._objects_given_to_prompts(tree, types)
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            name = last_name(call)
            if name in _STRATEGIES and self._trusted.isdisjoint(["", _history_variable(call)]):
                yield (
                    call.lineno,
                    (
                        "this strategy gives its prompt the chat as a list, which now raises; "
                        f"set `{_OPT_OUT}` "
                        "on that prompt's history variable"
                    ),
                )
            has_sign_in = any(keyword.arg in _AZURE_SIGN_INS for keyword in call.keywords)
            is_keyless = _AZURE_SERVICE.fullmatch(name) and not (has_sign_in or self._has_azure_key)
            if is_keyless and self._old.finds_azure_credential:
                yield (
                    call.lineno,
                    (
                        "with no key, this no longer signs in by itself; "
                        "pass `credential=DefaultAzureCredential()`, "
                        "unless AZURE_OPENAI_API_KEY is always set"
                    ),
                )

    def _objects_given_to_prompts(
        self, tree: ast.Module, types: Mapping[ast.expr, str]
    ) -> Iterator[tuple[int, str]]:
        """Yield a finding for each argument that is no text, and that a prompt may be given."""
        for name, value in _prompt_arguments(tree):
            if not self._trusted.isdisjoint(["", name]):
                continue
            classes = union_members(types.get(value, ""))
            suspects = (
                _SDK_OBJECTS + _CONTAINERS
                if name.lower() in self._template_variables
                else _SDK_OBJECTS
            )
            if found := next((each for each in classes if each in suspects), None):
                yield (
                    value.lineno,
                    (
                        f"`{name}` is a {found}, on which a modern prompt raises; "
                        "pass `str(...)` of it, or declare it in the prompt's config as "
                        f'`InputVariable(name="{name}", {_OPT_OUT}=True)`'
                    ),
                )


def _history_variable(strategy: ast.Call) -> object:
    """Return the name under which a group chat's strategy gives its prompt the chat."""
    names = (k.value for k in strategy.keywords if k.arg == "history_variable_name")
    return getattr(next(names, None), "value", "_history_")


def _trusted_in_code(tree: ast.Module) -> Iterator[object]:
    """Yield the name of each variable that a script's prompts trust, or "" for a whole prompt."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            given = {each.arg: getattr(each.value, "value", None) for each in node.keywords}
            if given.get(_OPT_OUT) is True:
                yield given.get("name") if last_name(node) == "InputVariable" else ""
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from _trusted_in_data(node.value)


def _trusted_in_data(text: str) -> Iterator[object]:
    """Yield what `_trusted_in_code` does, for a text that may be a prompt's YAML or JSON."""
    with suppress(YAMLError, AttributeError, TypeError, LookupError):
        config = YAML(typ="safe").load(text) if _OPT_OUT in text else {}
        if config.get(_OPT_OUT):
            yield ""
        variables = config.get("input_variables") or ()
        yield from (variable["name"] for variable in variables if variable.get(_OPT_OUT))


def _prompt_arguments(tree: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    """Yield the name and the value of whatever is put among a kernel function's arguments."""
    for node in ast.walk(tree):
        match node:
            case ast.Call() if _TAKES_PROMPT_ARGUMENTS.fullmatch(last_name(node)):
                # An agent's `invoke` is given no function, and its `history` is its own.
                is_kernels = (
                    last_name(node) != "invoke"
                    or node.args
                    or any("function" in str(k.arg) for k in node.keywords)
                )
                for keyword in node.keywords:
                    if keyword.arg and (
                        keyword.arg not in _OWN_PARAMETERS
                        or (keyword.arg in _AGENTS_OWN and is_kernels)
                    ):
                        yield keyword.arg, keyword.value
            case ast.Assign(
                targets=[ast.Subscript(value=owner, slice=ast.Constant(value=str(name)))]
            ):
                if re.search("(?i)arg|context|variables", last_name(owner)):
                    yield name, node.value
