"""Work out what each of an app's kernels holds: its services, its functions and its filters.

A kernel is known by the call that makes it. An agent that is given no kernel stands for its own.
"""

import builtins
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import libcst as cst

from plandiff.plans.flows.python_text import is_keyword_argument, snake_case
from plandiff.porting.app import App
from plandiff.porting.destinations.agent_framework.objects import Objects, origin_call, receiver_of
from plandiff.porting.destinations.agent_framework.prompt_sources import (
    Prompt,
    prompt_made_by,
    prompts_in_folder,
)
from plandiff.porting.editor import CannotRewrite
from plandiff.porting.sources import Source
from plandiff.porting.trees import (
    dotted_name_of,
    find_argument,
    keyword_argument,
    subscript_key,
    walk,
)
from plandiff.porting.values import Values

# The first of these that the app does not use takes the place of the identifier `kernel`.
_CLIENT_NAMES = ("client", "chat_client", "model_client", "kernel")
# The new code has its own use for these names.
RESERVED_NAMES = ("client", "messages", "request", "response", "tool", "session", "partial")


@dataclass(eq=False)
class Member:
    """A Member is an object that a call gives a kernel: a service, a plugin or a plain function."""

    call: cst.Call
    expression: cst.BaseExpression
    # This is a plugin's name, or a service's id if that is known.
    name: str
    # This is the variable or the attribute that is to hold the object, where the kernel no longer
    # can.
    holder: str = ""
    # This is the app's own class of a plugin's object.
    definition: cst.ClassDef | None = None


@dataclass(eq=False)
class Method:
    """A Method is a kernel function that is written in Python."""

    member: Member
    definition: cst.FunctionDef
    name: str

    @property
    def plugin_name(self) -> str:
        return self.member.name


Function = Method | Prompt


class Filter(NamedTuple):
    """A Filter is a function that a call has added to a kernel, for one type of event."""

    call: cst.Call
    definition: cst.FunctionDef
    type: str


@dataclass
class Contents:
    """Contents holds all that the app adds to one kernel."""

    services: list[Member] = field(default_factory=list)
    # Each function has the call that adds it.
    functions: list[tuple[cst.Call, Function]] = field(default_factory=list)
    filters: list[Filter] = field(default_factory=list)
    # These calls add something that cannot be ported.
    unknown: list[cst.Call] = field(default_factory=list)


@dataclass
class Decisions:
    """Decisions holds what the rewrite of one place requires of others. It only ever grows."""

    # A variable has to hold these members, and these functions get them as further parameters.
    held: set[Member] = field(default_factory=set)
    passed: set[tuple[cst.FunctionDef, Member]] = field(default_factory=set)
    # These functions are offered to the model, and these are called where a coroutine is needed.
    offered: set[Function] = field(default_factory=set)
    awaited: set[Function] = field(default_factory=set)
    # These prompts are streamed, are used in another file, and are given options by a caller.
    streamed: set[Prompt] = field(default_factory=set)
    shared: set[Prompt] = field(default_factory=set)
    configured: set[Prompt] = field(default_factory=set)
    # These variables of prompts are left out by some caller, and these are given a history.
    omitted: set[tuple[Prompt, str]] = field(default_factory=set)
    histories: set[tuple[Prompt, str]] = field(default_factory=set)
    # These are the limits on rounds of tool calls, wherever the app has tools called.
    round_limits: set[int] = field(default_factory=set)
    # The new code has no use for these nodes, unless they are also among the reused ones.
    consumed: set[cst.CSTNode] = field(default_factory=set)
    reused: set[cst.CSTNode] = field(default_factory=set)

    def count(self) -> int:
        return sum(len(getattr(self, each.name)) for each in fields(self))

    def consume(self, *nodes: cst.CSTNode | None) -> None:
        """Note that the new code does without some expressions."""
        self.consumed.update(inner for node in nodes if node for inner in walk(node))

    def reuse(self, node: cst.CSTNode) -> None:
        """Note that the new code has a copy of an expression, wherever that stood."""
        self.reused.update(walk(node))


class Kernels:
    """Kernels knows the contents of an app's kernels, and which function an expression means."""

    def __init__(self, app: App) -> None:
        assert isinstance(app.values, Objects)
        self._app, self._values = app, app.values
        self.decisions = Decisions()
        self._contents: defaultdict[cst.CSTNode | None, Contents] = defaultdict(Contents)
        # This holds the advice for each call that adds something which cannot be ported.
        self.problems: dict[cst.Call, str] = {}
        self.members: dict[cst.BaseExpression, Member] = {}
        # This holds each prompt that is made in code, by the call that makes it.
        self.prompts: dict[cst.Call, Prompt] = {}
        self._taken = {name for source in app.values.sources for name in self._identifiers(source)}
        self.client_name = next(
            name for name in _CLIENT_NAMES if name not in self._taken - {"kernel"}
        )
        self._taken |= {self.client_name, *RESERVED_NAMES}
        self._kernel_calls = app.values.calls_to("Kernel")
        for call in sorted(self._additions(), key=app.values.order.__getitem__):
            self._read(call)
        for call in app.values.calls_to("KernelFunctionFromPrompt", "from_prompt", "from_yaml"):
            self._read(call)
        for function in (node for node in app.values.parent if type(node) is cst.FunctionDef):
            if registration := app.values.filter_registration(function):
                self._add_filter(registration, function)

    def _identifiers(self, source: Source) -> Iterator[str]:
        """Yield the names of a source's variables, and of the attributes that it assigns to."""
        values = self._values
        for name in values.names_in(source):
            is_assigned = any(map(values.is_binding, values.attributes.get(name, ())))
            if is_assigned or values.is_taken(source, name):
                yield name

    def new_name(self, *candidates: str) -> str:
        """Return the first candidate that nothing in the app is called, and reserve it."""
        numbered = (f"{candidates[-1]}_{number}" for number in range(2, 10**6))
        names = map(snake_case, chain(candidates, numbered))
        allowed = (
            each for each in names if is_keyword_argument(each) and each not in vars(builtins)
        )
        name = next(each for each in allowed if each not in self._taken)
        self._taken.add(name)
        return name

    def contents_of(self, kernel: cst.CSTNode) -> Contents:
        """Return the contents of the kernel that an expression means, or raise CannotRewrite."""
        identity = self._identity(kernel)
        if identity is None:
            raise CannotRewrite(
                "it is unclear which kernel this is; "
                "pass the chat client and the tools in its place"
            )
        return self._contents[identity]

    def _identity(self, kernel: cst.CSTNode) -> cst.CSTNode | None:
        """Return the call that makes a kernel, given an expression for it or for its agent."""
        values = self._values
        origin = origin_call(values, kernel)
        if origin and values.of(origin).kind == "agent":
            given = keyword_argument(origin, "kernel")
            return self._identity(given) if given else origin
        is_the_only_one = len(self._kernel_calls) == 1 and values.of(kernel).kind == "kernel"
        return origin or (self._kernel_calls[0] if is_the_only_one else None)

    def functions(self) -> Iterator[Function]:
        """Yield every function of every kernel."""
        return (function for each in self._contents.values() for _, function in each.functions)

    def filters(self) -> Iterator[tuple[Filter, Contents]]:
        return (
            (each, contents) for contents in self._contents.values() for each in contents.filters
        )

    def _additions(self) -> Iterator[cst.Call]:
        """Yield the calls that may put something into a kernel."""
        yield from self._values.calls_to("Kernel", "ChatCompletionAgent")
        for name, calls in self._values.calls.items():
            if name.startswith(("add_", "remove_")) and name != "add_filter":
                yield from (call for call in calls if self._values.method(call, "kernel"))

    def _read(self, call: cst.Call) -> None:
        """Add what one call adds to a kernel, or note why that cannot be done."""
        values = self._values
        method = values.method(call, "kernel")
        contents = self._contents[self._identity(receiver_of(call) if method else call)]
        try:
            if method == "add_service":
                contents.services.append(self._service(call, find_argument(call, 0, "service")))
            elif method == "add_plugin":
                contents.functions += [(call, each) for each in self._plugin_added_by(call)]
            elif method == "add_function":
                contents.functions.append((call, self._function_added_by(call)))
            elif method:
                raise CannotRewrite(
                    "there is no kernel to hold these; write each as a `@tool`, and list those in "
                    "an agent's `tools`"
                )
            elif values.of(call).kind == "function":
                self._prompt(call, call)
            else:
                self._read_constructor(call, contents)
        except CannotRewrite as advice:
            self.problems[call] = str(advice)
            contents.unknown.append(call)

    def _read_constructor(self, call: cst.Call, contents: Contents) -> None:
        """Add the services and the plugins that a kernel or an agent is made with."""
        values = self._values
        for service in _listed(values, keyword_argument(call, "services")):
            contents.services.append(self._service(call, service))
        for plugin in _listed(values, keyword_argument(call, "plugins")):
            contents.functions += [(call, each) for each in self._methods(call, plugin, None)]

    def _service(self, call: cst.Call, service: cst.BaseExpression | None) -> Member:
        assert service is not None
        constructor = origin_call(self._values, service)
        names = ("service_id", "ai_model_id", "deployment_name")
        given = (keyword_argument(constructor, name) for name in names if constructor)
        service_id = self._values.constant(next(filter(None, given), None)) or ""
        return self._member(call, service, service_id, f"{service_id}_client")

    def _member(self, call: cst.Call, given: cst.BaseExpression, name: str, *names: str) -> Member:
        """Return a member whose holder is the app's own, or else has the first free one of `names`.

        Where the kernel is an attribute, the holder is an attribute of the same object.
        """
        values = self._values
        is_method = bool(values.method(call, "kernel"))
        owner = dotted_name_of(receiver_of(call)).rpartition(".")[0] if is_method else ""
        is_plugin = values.method(call, "kernel") == "add_plugin"
        holders = map(dotted_name_of, (values.target_of(call) if is_plugin else None, given))
        holder = next((each for each in holders if each and each.rpartition(".")[0] == owner), "")
        holder = holder or f"{owner}.{self.new_name(*names)}".lstrip(".")
        self.members[given] = Member(call, given, name, holder)
        return self.members[given]

    def _plugin_added_by(self, call: cst.Call) -> list[Function]:
        values = self._values
        plugin = find_argument(call, 0, "plugin")
        given_name = find_argument(call, 1, "plugin_name")
        name = values.constant(given_name)
        if given_name and name is None:
            raise CannotRewrite(
                "the plugin's name is not a constant; write its functions as tools, each with "
                '`@tool(name="Plugin-function")`'
            )
        folder = find_argument(call, 2, "parent_directory")
        if folder and name:
            prompts = prompts_in_folder(self._app, name, folder)
            for prompt in prompts:
                prompt.python_name = self.new_name(prompt.name, f"{name}_{prompt.name}")
            self.decisions.shared.update(prompts)
            return [*prompts]
        assert plugin is not None
        return [*self._methods(call, plugin, name)]

    def _methods(
        self, call: cst.Call, plugin: cst.BaseExpression, name: str | None
    ) -> list[Method]:
        """Return the kernel functions of an object of the app's own, in the SDK's order."""
        values = self._values
        value = values.of(plugin)
        if value.kind == "agent":
            raise CannotRewrite("give the other agent as a tool, with `tools=[agent.as_tool()]`")
        if value.kind != "instance" or not isinstance(value.origin, cst.ClassDef):
            raise CannotRewrite(
                "this plugin is no object of one of the app's classes; write what the app needs of "
                "it as `@tool` functions, and list those in an agent's `tools`"
            )
        name = name or value.origin.name.value
        member = self._member(call, plugin, name, name, f"{name}_plugin")
        member.definition = value.origin
        definitions: dict[str, cst.FunctionDef] = {}
        for ancestor in values.ancestry(value.origin):
            for statement in ancestor.body.body:
                if isinstance(statement, cst.FunctionDef):
                    definitions.setdefault(statement.name.value, statement)
        decorated = (each for _, each in sorted(definitions.items()) if decorator_of(values, each))
        return [Method(member, each, function_name(values, each)) for each in decorated]

    def _function_added_by(self, call: cst.Call) -> Function:
        values = self._values
        plugin_name = values.constant(find_argument(call, 0, "plugin_name"))
        given = find_argument(call, 1, "function")
        definition = values.of(given).origin
        if given and isinstance(definition, cst.FunctionDef) and plugin_name:
            if not isinstance(given, cst.Name):
                raise CannotRewrite("list this function in an agent's `tools`, or call it directly")
            member = self._member(call, given, plugin_name, given.value)
            return Method(member, definition, function_name(values, definition))
        maker = origin_call(values, given) if given else call
        if maker is None or values.of(maker).kind != "function":
            raise CannotRewrite("list this function in an agent's `tools`, or call it directly")
        prompt = self._prompt(maker, call)
        prompt.plugin_name = plugin_name or prompt.plugin_name
        return prompt

    def _prompt(self, maker: cst.Call, call: cst.Call) -> Prompt:
        """Return the prompt that `maker` makes, named after the variable that `call` fills."""
        values = self._values
        if maker not in self.prompts:
            prompt = prompt_made_by(values, maker)
            target = values.target_of(call)
            if isinstance(target, cst.Name) and values.bindings_anywhere(target.value) == [target]:
                prompt.python_name = target.value
            else:
                qualified = f"{prompt.plugin_name}_{prompt.name}"
                prompt.python_name = self.new_name(prompt.name, qualified, f"{prompt.name}_prompt")
            self.prompts[maker] = prompt
        return self.prompts[maker]

    def _add_filter(self, call: cst.Call, function: cst.FunctionDef) -> None:
        given = find_argument(call, 0, "filter_type")
        name = self._values.constant(given) or self._values.of(given).leaf
        self._contents[self._identity(receiver_of(call))].filters.append(
            Filter(call, function, name.lower())
        )

    def is_dead(self, target: cst.Name | cst.Attribute) -> bool:
        """Check whether the old code read a variable or an attribute, and the new does not."""
        values, decisions = self._values, self.decisions
        uses: list[cst.Name | cst.Attribute]
        if isinstance(target, cst.Attribute):
            uses = [
                use for use in values.attributes[target.attr.value] if not values.is_binding(use)
            ]
        elif (values.source[target], target.value) in values.taken_by_others:
            return False
        else:
            uses = values.uses(target)
        # Setting one of its attributes is no reason to keep an object.
        reads = [use for use in uses if not _is_given_an_attribute(values, use)]
        return bool(reads) and all(
            use in decisions.consumed and use not in decisions.reused for use in reads
        )

    def function_meant_by(self, node: cst.CSTNode | None) -> Function | None:
        """Return the function that an expression stands for, or None if that is not certain."""
        values = self._values
        if not isinstance(node, cst.BaseExpression):
            return None
        assigned = _assigned_to(values, node)
        if isinstance(assigned, cst.Subscript):
            name = values.constant(subscript_key(assigned))
            return _only(each for each in self._functions_in(assigned.value) if each.name == name)
        origin = origin_call(values, node)
        if origin is None or values.of(node).kind != "function":
            return None
        method = values.method(origin, "kernel")
        if method == "get_function":
            plugin = find_argument(origin, 0, "plugin_name")
            function = find_argument(origin, 1, "function_name")
            return self.function_named(receiver_of(origin), plugin, function)
        added = self._added_by(origin) if method == "add_function" else []
        return self.prompts.get(origin) or _only(iter(added))

    def function_named(
        self, kernel: cst.CSTNode, plugin: cst.CSTNode | None, name: cst.CSTNode | None
    ) -> Function | None:
        """Return a kernel's function by the expressions for its names. The plugin's may be None."""
        plugin_name, function_name = map(self._values.constant, (plugin, name))
        is_any_plugin = plugin is None or dotted_name_of(plugin) == "None"
        return _only(
            function
            for _, function in self._contents[self._identity(kernel)].functions
            if function.name == function_name
            if is_any_plugin or function.plugin_name == plugin_name
        )

    def _functions_in(self, plugin: cst.BaseExpression) -> list[Function]:
        """Return the functions of the plugin that an expression stands for."""
        values = self._values
        assigned = _assigned_to(values, plugin)
        origin = origin_call(values, plugin)
        if isinstance(assigned, cst.Subscript) and isinstance(assigned.value, cst.Attribute):
            kernel, name = assigned.value.value, subscript_key(assigned)
        elif origin and values.method(origin, "kernel") == "get_plugin":
            kernel, name = receiver_of(origin), find_argument(origin, 0, "plugin_name")
        else:
            return self._added_by(origin)
        functions = self._contents[self._identity(kernel)].functions
        return [each for _, each in functions if each.plugin_name == values.constant(name)]

    def _added_by(self, call: cst.Call | None) -> list[Function]:
        added = (pair for each in self._contents.values() for pair in each.functions)
        return [function for adding, function in added if adding is call]


@lru_cache(maxsize=1)
def kernels_of(app: App) -> Kernels:
    """Return what an app's kernels hold, working that out only once."""
    return Kernels(app)


def decorator_of(values: Values, function: cst.FunctionDef) -> cst.BaseExpression | None:
    """Return a function's `kernel_function` decorator, with its arguments, or else None."""
    decorators = (decorator.decorator for decorator in function.decorators)
    is_the_sdks = (
        d for d in decorators if values.of(getattr(d, "func", d)).leaf == "kernel_function"
    )
    return next(is_the_sdks, None)


def function_name(values: Values, function: cst.FunctionDef) -> str:
    """Return the name that a decorated function has in a kernel. Raise CannotRewrite if unknown."""
    decorator = decorator_of(values, function)
    given = keyword_argument(decorator, "name") if isinstance(decorator, cst.Call) else None
    name = values.constant(given) if given else function.name.value
    if name is None:
        raise CannotRewrite('write this as `@tool(name="Plugin-function")`, under its old names')
    return name


def with_kernel_renamed(name: str, client_name: str) -> str:
    """Return a dotted name in which each `kernel` or `_kernel` is called after the client."""
    return re.sub(r"\b(_*)kernel\b", rf"\1{client_name}", name)


def _listed(values: Values, node: cst.BaseExpression | None) -> list[cst.BaseExpression]:
    """Return the items of a list, or the one expression that stands for a single item."""
    if node is None:
        return []
    if values.of(node).kind != "container":
        return [node]
    if not isinstance(node, cst.List) or any(type(e) is cst.StarredElement for e in node.elements):
        raise CannotRewrite("write these out as a list right here, and port again")
    return [element.value for element in node.elements]


def _assigned_to(values: Values, node: cst.BaseExpression) -> cst.BaseExpression:
    """Return what a variable or an attribute is given in its one assignment, or else the node."""
    if not isinstance(node, cst.Attribute):
        return values.assigned_expression(node)
    targets = [each for each in values.attributes[node.attr.value] if values.is_binding(each)]
    statement = values.enclosing(targets[0], cst.Assign) if len(targets) == 1 else None
    return statement.value if statement else node


def _is_given_an_attribute(values: Values, node: cst.CSTNode) -> bool:
    """Check whether a node is the `x` of `x.name = ...`."""
    member = values.parent[node]
    return isinstance(member, cst.Attribute) and values.is_binding(member)


def _only(functions: Iterator[Function]) -> Function | None:
    found = [*dict.fromkeys(functions)]
    return found[0] if len(found) == 1 else None
