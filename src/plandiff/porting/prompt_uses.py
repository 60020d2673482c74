"""Find an app's prompts and what each is given, and decide how an object is to reach a prompt.

A modern prompt raises on any argument that is neither text nor a number, even one that it does not
read. Most objects can be passed as their text, which the SDK then escapes. A history cannot, since
its markup has to stay markup. So the prompt has to trust that one variable, which is safe because a
history escapes its own messages.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import libcst as cst
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from plandiff.porting.app import App
from plandiff.porting.trees import (
    dotted_name_of,
    find_argument,
    keyword_argument,
    subscript_key,
    text_of_literal,
    walk,
)

_KERNEL_CALLS = ("invoke", "invoke_stream", "run", "run_async", "run_stream", "run_stream_async")
_FUNCTION_CALLS = ("invoke", "invoke_async", "invoke_stream", "invoke_stream_async")
_ONE_OFF_CALLS = ("invoke_prompt", "invoke_prompt_stream")
_STRATEGIES = ("KernelFunctionSelectionStrategy", "KernelFunctionTerminationStrategy")
# These keywords are for the SDK's call itself, and reach no function.
_OWN_KEYWORDS = (
    *("function", "functions", "arguments", "settings", "metadata", "kernel", "function_name"),
    *("plugin_name", "prompt", "prompt_template_config", "template_format"),
    *("return_function_results", "input_vars", "input_context", "variables", "context"),
)
_OBJECT_KINDS = ("result", "message", "container", "instance")
_OBJECT_CLASSES = {"FunctionResult", "ChatMessageContent", "list", "dict", "tuple", "set"}


@dataclass(eq=False)
class Prompt:
    """A Prompt is one of the app's prompt templates."""

    # This is where its variables are declared: a call, a YAML string, or a file.
    place: cst.CSTNode | Path
    name: str | None
    # This holds as much of the template as the code shows.
    text: str
    # Only the SDK's own format turns every variable into text. The others can loop over one.
    has_own_format: bool = True
    yaml: str = ""
    # These variables are to be exempt from escaping.
    trusted: list[str] = field(default_factory=list)

    def reads(self, name: str) -> bool:
        """Check whether any block of the template mentions a variable."""
        mention = rf"\${re.escape(name)}" if self.has_own_format else rf"\b{re.escape(name)}"
        return bool(re.search(rf"(?i)\{{[{{%][^}}]*{mention}\b", self.text))

    def only_passes_on(self, name: str) -> bool:
        """Check whether the template hands a variable to a function, and never shows it."""
        is_shown = re.search(rf"(?i)\{{\{{\s*\${re.escape(name)}\s*\}}\}}", self.text)
        return self.has_own_format and self.reads(name) and not is_shown


class _Argument(NamedTuple):
    """An _Argument is one value that the app gives to a kernel function."""

    name: str
    # This is None for the chat that a group chat's strategy passes by itself.
    value: cst.BaseExpression | None
    kind: Literal["history", "object", "other"]


class PromptUses:
    """PromptUses holds an app's prompts, and the arguments that are to be passed as text."""

    def __init__(self, app: App) -> None:
        self._values, self._api = app.values, app.api
        self.prompts = [*self._prompts_in_code(), *_prompts_in_files(app)]
        self.as_text: set[cst.CSTNode] = set()
        # This holds advice for the arguments that can be neither trusted nor made text.
        self.problems: dict[cst.CSTNode, str] = {}
        receivers = self._receivers_by_argument()
        for argument, prompts in receivers.items():
            if argument.kind != "other" and prompts:
                self._decide(argument, prompts, receivers)

    def prompt_at(self, place: cst.CSTNode | Path) -> Prompt | None:
        return next((prompt for prompt in self.prompts if prompt.place == place), None)

    def _prompts_in_code(self) -> Iterator[Prompt]:
        """Yield each prompt that the code makes from a template, a config or a YAML string."""
        values = self._values
        for call in self._prompt_makers():
            place = self._place_of(call)
            if place is None:
                continue
            template = keyword_argument(place, "template") or keyword_argument(call, "prompt")
            if template is None and values.method(call, "kernel") in _ONE_OFF_CALLS:
                template = find_argument(call, 2 if self._api.invokes_prompt_by_name else 0)
            form = values.constant(keyword_argument(place, "template_format"))
            name = values.constant(keyword_argument(call, "function_name"))
            yield Prompt(place, name, self._text_of(template), form in (None, "semantic-kernel"))
        yaml_calls = [
            *values.calls_to("from_yaml"),
            *values.calls_of("kernel", "create_function_from_yaml"),
        ]
        for call in yaml_calls:
            literal = values.of(find_argument(call, 0, "text", "yaml_str")).origin
            if isinstance(literal, cst.SimpleString):
                yield from _yaml_prompt(literal, text_of_literal(literal) or "")

    def _prompt_makers(self) -> list[cst.Call]:
        methods = "add_function", "create_function_from_prompt", *_ONE_OFF_CALLS
        makers = self._values.calls_to("KernelFunctionFromPrompt", "from_prompt")
        return makers + self._values.calls_of("kernel", *methods)

    def _place_of(self, maker: cst.Call) -> cst.Call | None:
        """Return the call that is to declare a prompt's variables: its config's, or its own."""
        values = self._values
        if config := keyword_argument(maker, "prompt_template_config"):
            origin = values.of(config).origin
            if not isinstance(origin, cst.Call) or any(arg.star for arg in origin.args):
                return None
            return origin if values.of(config).name == "PromptTemplateConfig" else None
        is_one_off = values.method(maker, "kernel") in _ONE_OFF_CALLS
        return maker if is_one_off or keyword_argument(maker, "prompt") else None

    def _text_of(self, template: cst.BaseExpression | None) -> str:
        """Return the literal pieces of a template's expression, also those in its variables."""
        values, pieces = self._values, []
        for node in walk(values.assigned_expression(template)) if template else ():
            origin = values.of(node).origin if isinstance(node, cst.Name | cst.Attribute) else node
            if isinstance(origin, cst.FormattedStringText):
                pieces.append(origin.value.replace("{{", "{").replace("}}", "}"))
            elif isinstance(origin, cst.SimpleString | cst.ConcatenatedString):
                pieces.append(text_of_literal(origin) or "")
        return "".join(pieces)

    def _receivers_by_argument(self) -> dict[_Argument, list[Prompt | None]]:
        """Return the prompts that each argument is given to, with None for an unknown function."""
        values = self._values
        entries = self._entries_by_owner()
        receivers: dict[_Argument, list[Prompt | None]] = defaultdict(list)
        given_owners = set()
        calls = [
            *values.calls_of("kernel", *_KERNEL_CALLS, *_ONE_OFF_CALLS),
            *values.calls_of("function", *_FUNCTION_CALLS),
        ]
        for call in calls:
            owners = {values.of(arg.value).origin for arg in call.args} & entries.keys() - {None}
            given_owners |= owners
            callees = self._callees_of(call)
            for argument in (*self._keywords_of(call), *(a for o in owners for a in entries[o])):
                receivers[argument] += callees
        for owner in entries.keys() - given_owners:
            for argument in entries[owner]:
                receivers[argument].append(None)
        for call in values.calls_to(*_STRATEGIES):
            name = values.constant(keyword_argument(call, "history_variable_name")) or "_history_"
            receivers[_Argument(name, None, "history")] += self._prompts_behind(
                keyword_argument(call, "function")
            )
        return receivers

    def _entries_by_owner(self) -> dict[object, list[_Argument]]:
        """Return what is put into each KernelArguments or context, by the call that makes it."""
        values = self._values
        entries: dict[object, list[_Argument]] = defaultdict(list)
        for call in values.calls_to("KernelArguments"):
            entries[call] += self._keywords_of(call)
        for target in values.item_targets:
            owner, name = values.of(target.value), values.constant(subscript_key(target))
            statement = values.enclosing(target, cst.Assign)
            if owner.kind in ("arguments", "variables") and name and statement:
                entries[owner.origin].append(self._argument(name, statement))
        return entries

    def _keywords_of(self, call: cst.Call) -> list[_Argument]:
        return [
            self._argument(arg.keyword.value, arg)
            for arg in call.args
            if arg.keyword and arg.keyword.value not in _OWN_KEYWORDS
        ]

    def _argument(self, name: str, passing: cst.Arg | cst.Assign) -> _Argument:
        """Describe the value of a keyword or of an assignment to an entry."""
        value = self._values.of(passing.value)
        classes = self._values.checked_classes(passing)
        if value.kind == "history" or "ChatHistory" in classes:
            return _Argument(name, passing.value, "history")
        is_object = value.kind in _OBJECT_KINDS or not _OBJECT_CLASSES.isdisjoint(classes)
        return _Argument(name, passing.value, "object" if is_object else "other")

    def _callees_of(self, call: cst.Call) -> list[Prompt | None]:
        """Return the prompts that an invocation may run. A Python function gives an empty list."""
        values = self._values
        if values.method(call, "kernel") in _ONE_OFF_CALLS:
            return [self.prompt_at(self._place_of(call) or call)]
        if isinstance(call.func, cst.Attribute) and values.method(call, "function"):
            return self._prompts_behind(call.func.value)
        if function := find_argument(call, 0, "function", "functions"):
            return self._prompts_behind(function)
        return self._prompts_named(values.constant(keyword_argument(call, "function_name")))

    def _prompts_behind(self, function: cst.BaseExpression | None) -> list[Prompt | None]:
        """Return the prompts that an expression for a function may stand for, as `_callees_of`."""
        values = self._values
        if function is None:
            return [None]
        origin, expression = values.of(function).origin, values.assigned_expression(function)
        if not isinstance(origin, cst.Call):
            origin = None
        if isinstance(expression, cst.Subscript):
            is_python = origin and values.of(find_argument(origin, 0, "plugin")).kind == "instance"
            return (
                [] if is_python else self._prompts_named(values.constant(subscript_key(expression)))
            )
        if origin is None:
            return [None]
        if values.method(origin, "kernel") in ("get_function", "func"):
            return self._prompts_named(values.constant(find_argument(origin, 1, "function_name")))
        if values.method(origin, "kernel") == "add_function" and (
            inner := find_argument(origin, 1, "function")
        ):
            return self._prompts_behind(inner)
        text = values.of(find_argument(origin, 0, "text", "yaml_str")).origin
        place = self._place_of(origin) or (text if isinstance(text, cst.CSTNode) else origin)
        return [self.prompt_at(place)]

    def _prompts_named(self, name: str | None) -> list[Prompt | None]:
        """Return the prompts that have a function's name, as `_callees_of` does."""
        if prompts := [prompt for prompt in self.prompts if name and prompt.name == name]:
            return [*prompts]
        is_python = any(name == other for other, _ in self._python_functions())
        return [] if is_python else [None]

    def _python_functions(self) -> Iterator[tuple[str, cst.FunctionDef]]:
        """Yield each of the app's decorated functions, with the name that it goes by."""
        values = self._values
        for decorator in values.decorators:
            call, function = decorator.decorator, values.parent[decorator]
            is_sdks = values.of(getattr(call, "func", call)).leaf == "kernel_function"
            if is_sdks and isinstance(function, cst.FunctionDef):
                given = keyword_argument(call, "name") if isinstance(call, cst.Call) else None
                yield values.constant(given) or function.name.value, function

    def _is_wanted_whole(self, name: str) -> bool:
        """Check whether one of the app's Python functions takes more than text under this name."""
        parameters = (p for _, function in self._python_functions() for p in function.params.params)
        annotations = (p.annotation for p in parameters if p.name.value == name)
        return any(
            annotation is None
            or {dotted_name_of(node) for node in walk(annotation)} - {"", "Annotated", "None"}
            != {"str"}
            for annotation in annotations
        )

    def _decide(
        self,
        argument: _Argument,
        callees: list[Prompt | None],
        receivers: dict[_Argument, list[Prompt | None]],
    ) -> None:
        """Have the prompts trust an argument that is no text, or have it passed as text."""
        name, value = argument.name, argument.value
        prompts = self._reached(name, callees)
        readers = [prompt for prompt in prompts if prompt.reads(name) or not prompt.text]
        needs_whole = any(argument.kind == "history" or not p.has_own_format for p in readers)
        if not needs_whole:
            is_for_prompts = readers or None not in callees or not self._is_any_parameter(name)
            if value and is_for_prompts and self._can_be_text(argument, callees):
                self.as_text.add(value)
            return
        if value and any(prompt.only_passes_on(name) for prompt in readers):
            self.problems[value] = (
                f"the prompt hands `{name}` to a function, and a modern prompt takes only text; "
                f"pass `str({name})`, which the model will get as one message"
            )
            return
        # A variable that is also given other values, such as a user's text, has to stay escaped.
        others = [
            prompt
            for other, its_callees in receivers.items()
            if other.name == name and other.kind == "other"
            for prompt in self._reached(name, its_callees)
        ]
        if {*others}.isdisjoint(prompts):
            for prompt in prompts:
                if name not in prompt.trusted:
                    prompt.trusted.append(name)

    def _reached(self, name: str, callees: list[Prompt | None]) -> list[Prompt]:
        """Return the prompts that get an argument: the callees, and those that they call in turn.

        An unknown callee may be any prompt that reads the argument.
        """
        prompts = [prompt for prompt in callees if prompt]
        if None in callees:
            prompts += [prompt for prompt in self.prompts if prompt.reads(name)]
        for caller in prompts:
            called = re.findall(r"\{\{\s*(?:\w+[.-])?(\w+)", caller.text)
            prompts += [p for p in self.prompts if p.name in called and p not in prompts]
        return prompts

    def _is_any_parameter(self, name: str) -> bool:
        functions = (function for _, function in self._python_functions())
        return any(p.name.value == name for each in functions for p in each.params.params)

    def _can_be_text(self, argument: _Argument, callees: list[Prompt | None]) -> bool:
        """Check that no Python function, and no later line, can need the object itself."""
        assert argument.value is not None
        values = self._values
        passing = values.parent[argument.value]
        if isinstance(passing, cst.Assign):
            owner = getattr(passing.targets[0].target, "value", None)
        else:
            call = values.parent[passing]
            if values.of(call).kind != "arguments" and None not in callees:
                return True
            owner = values.target_of(call) if values.of(call).kind == "arguments" else None
        uses = values.uses(owner) if isinstance(owner, cst.Name | cst.Attribute) else []
        entries = [values.parent[use] for use in uses]
        is_read_back = any(
            isinstance(entry, cst.Subscript)
            and not values.is_binding(entry)
            and values.constant(subscript_key(entry)) == argument.name
            for entry in entries
        )
        return not (is_read_back or self._is_wanted_whole(argument.name))


def _prompts_in_files(app: App) -> Iterator[Prompt]:
    for file, text in app.prompt_files.items():
        if file.name == "skprompt.txt":
            yield Prompt(file.with_name("config.json"), file.parent.name, text)
        elif file.name != "config.json":
            yield from _yaml_prompt(file, text)


def _yaml_prompt(place: cst.CSTNode | Path, text: str) -> Iterator[Prompt]:
    """Yield the prompt that a YAML text holds, if it holds one."""
    with suppress(YAMLError):
        data = YAML(typ="safe").load(text) if "template" in text else None
        if isinstance(data, dict) and isinstance(data.get("template"), str):
            has_own_format = data.get("template_format") in (None, "semantic-kernel")
            yield Prompt(place, data.get("name"), data["template"], has_own_format, text)


@lru_cache(maxsize=1)
def prompt_uses(app: App) -> PromptUses:
    """Return an app's prompts and what is decided for their arguments, working it out only once."""
    return PromptUses(app)
