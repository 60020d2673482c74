"""Prompts

A prompt becomes a function that takes the client and its variables, fills in an f-string, and
returns the model's text. Message tags become messages, and a history is put among them. A prompt in
code is defined in its own file, and those of a folder in a generated module. Jinja, Handlebars and
a function's call in a template are marked.
"""

from collections.abc import Callable

import libcst as cst

from plandiff.plans.flows import python_text as py
from plandiff.porting.destinations.agent_framework import options, templates
from plandiff.porting.destinations.agent_framework.kernels import RESERVED_NAMES, kernels_of
from plandiff.porting.destinations.agent_framework.objects import CLIENT, FRAMEWORK, MESSAGE
from plandiff.porting.destinations.agent_framework.prompt_sources import Prompt
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.modules import add_module
from plandiff.porting.sources import Source
from plandiff.porting.trees import DROP, walk
from plandiff.porting.values import Values

# A function of this type imports a dotted name, and returns the name to use for it.
_Import = Callable[[str], str]


def parameter_for(variable: str) -> str:
    """Return the name of the parameter for one of a prompt's variables."""
    if py.is_keyword_argument(variable) and variable not in RESERVED_NAMES:
        return variable
    return f"{py.snake_case(variable)}_"


def is_top_level_code(values: Values, node: cst.CSTNode) -> bool:
    """Check whether an expression can move to a top-level function, and means the same there."""
    for inner in walk(node):
        if isinstance(inner, cst.Call | cst.Await):
            return False
        if isinstance(inner, cst.Name) and values.is_a_variable(inner):
            bindings = values.bindings(inner.value, inner)
            if len(bindings) > 1 or not all(
                isinstance(values.scope_of(b), Source) for b in bindings
            ):
                return False
    return True


def has_own_options(editor: Editor, prompt: Prompt) -> bool:
    """Check whether a prompt's function can hold its options, so that no caller passes them."""
    values = editor.values
    settings = options.settings_of(values, prompt.settings)
    given = [value for name, value in settings.given.items() if options.option_for(name, value)]
    if prompt in kernels_of(editor.app).decisions.shared:
        names = (node for value in given for node in walk(value) if isinstance(node, cst.Name))
        return settings.is_fixed and all(name.value in ("True", "False") for name in names)
    return settings.is_fixed and all(is_top_level_code(values, value) for value in given)


def own_options(editor: Editor, prompt: Prompt) -> dict[str, str]:
    """Return the code of each option that a prompt's function holds."""
    if prompt.settings_data:
        return options.options_in_data(next(iter(prompt.settings_data.values())) or {})
    if not has_own_options(editor, prompt):
        return {}
    return options.options_code(editor, options.settings_of(editor.values, prompt.settings).given)


def function_code(editor: Editor, prompt: Prompt, *, is_stream: bool = False) -> str:
    """Return the local name of a prompt's function, or of its streaming twin.

    Raise CannotRewrite if the function cannot be written.
    """
    kernels = kernels_of(editor.app)
    decisions = kernels.decisions
    (decisions.streamed if is_stream else decisions.awaited).add(prompt)
    if prompt.maker and editor.values.source[prompt.maker] is not editor.source:
        decisions.shared.add(prompt)
    name = f"stream_{prompt.python_name}" if is_stream else prompt.python_name
    _definitions(editor, prompt, lambda full_name: full_name)
    if prompt not in decisions.shared:
        return name
    editor.app.inlined_files.update(prompt.files)
    module_name = f"{py.snake_case(prompt.plugin_name or 'shared')}_prompts"
    _, module = add_module(editor, module_name, _module_for(editor, prompt.plugin_name))
    return editor.import_name(f"{module}.{name}")


def _module_for(editor: Editor, plugin_name: str) -> str:
    """Return the source of the module with those of a plugin's prompts that several files need."""
    kernels = kernels_of(editor.app)
    decisions = kernels.decisions
    names_by_module: dict[str, set[str]] = {}

    def import_name(full_name: str) -> str:
        module, _, name = full_name.rpartition(".")
        names_by_module.setdefault(module, set()).add(name)
        return name

    definitions = []
    used = decisions.shared & (decisions.awaited | decisions.streamed)
    for prompt in sorted(used, key=lambda each: each.python_name):
        if prompt.plugin_name == plugin_name and _can_be_written(editor, prompt):
            definitions += _definitions(editor, prompt, import_name)
    imports = [
        f"from {module} import {', '.join(sorted(names))}" + ("\n" if module == "typing" else "")
        for module, names in sorted(names_by_module.items(), key=_place_of_import)
    ]
    docstring = f'"""The prompts of {py.snake_case(plugin_name).replace("_", " ")}."""\n'
    return "\n".join([docstring, *imports, *definitions])


def _place_of_import(entry: tuple[str, set[str]]) -> tuple[bool, str]:
    module, _ = entry
    return module.startswith(FRAMEWORK), module


def _can_be_written(editor: Editor, prompt: Prompt) -> bool:
    try:
        _definitions(editor, prompt, lambda full_name: full_name)
    except CannotRewrite:
        return False
    return True


def _definitions(editor: Editor, prompt: Prompt, import_name: _Import) -> list[str]:
    """Return the code of a prompt's function, of its streaming twin, or of both."""
    decisions = kernels_of(editor.app).decisions
    is_shared = prompt in decisions.shared
    if prompt.problem:
        raise CannotRewrite(prompt.problem)
    if any(is_shared or not is_top_level_code(editor.values, f) for f in prompt.fields.values()):
        raise CannotRewrite(
            "the template is put together at run time; write it as a function that fills in an "
            "f-string, and calls `client.get_response`"
        )
    client, message = import_name(CLIENT), import_name(MESSAGE)
    histories = {name for each, name in decisions.histories if each is prompt}
    parameters = [f"client: {client}", *(["*"] if prompt.template.variables else [])]
    for variable in prompt.template.variables:
        is_omitted = (prompt, variable) in decisions.omitted
        if variable in histories:
            kind, default = f"{import_name('collections.abc.Sequence')}[{message}]", "()"
        else:
            kind, default = "str", prompt.defaults.get(variable, '""')
        has_default = is_omitted or variable in prompt.defaults
        parameters.append(
            f"{parameter_for(variable)}: {kind}" + (f" = {default}" if has_default else "")
        )
    body = [py.docstring(prompt.description)] if prompt.description.strip() else []
    body.append(f"messages = {messages_code(editor, prompt, histories, parameter_for, message)}")
    own = own_options(editor, prompt)
    passed = f"messages, options={options.dict_code(own)}" if own else "messages"
    if prompt in decisions.configured:
        parameters.append(f"**request: {import_name('typing.Any')}")
        body += [f'request.setdefault("options", {options.dict_code(own)})'] if own else []
        passed = "messages, **request"

    def definition(header: str, *ending: str) -> str:
        return "\n    ".join([header, *body, *ending]) + "\n"

    signature, definitions = ", ".join(parameters), []
    if prompt in decisions.awaited or prompt not in decisions.streamed:
        header = f"async def {prompt.python_name}({signature}) -> str:"
        asking = f"response = await client.get_response({passed})"
        definitions.append(definition(header, asking, "return response.messages[-1].text"))
    if prompt in decisions.streamed:
        update = import_name(f"{FRAMEWORK}.ChatResponseUpdate")
        stream = f"{import_name('collections.abc.AsyncIterable')}[{update}]"
        header = f"def stream_{prompt.python_name}({signature}) -> {stream}:"
        definitions.append(definition(header, f"return client.get_response({passed}, stream=True)"))
    return definitions


def messages_code(
    editor: Editor,
    prompt: Prompt,
    histories: set[str],
    code_of_variable: Callable[[str], str],
    message: str,
) -> str:
    """Return the code of a prompt's messages, given the variables that hold a history."""
    for variable in sorted(prompt.trusted.intersection(prompt.template.variables) - histories):
        raise CannotRewrite(
            f"`{variable}` may hold message tags, and is not known to be a history; "
            "write the prompt as a function that builds a list of `Message`"
        )

    def code_of(slot: str) -> str:
        if slot.startswith("$"):
            return code_of_variable(slot[1:])
        kernels_of(editor.app).decisions.reuse(prompt.fields[slot])
        return editor.new_code(prompt.fields[slot])

    return templates.messages_code(prompt.template, {f"${h}" for h in histories}, code_of, message)


def _rewrite_definition(
    editor: Editor, statement: cst.Expr | cst.Assign | cst.AnnAssign
) -> cst.CSTNode | None:
    """Drop a statement that only makes, adds or looks up a function, and define any new prompt.

    An attribute, or a variable that another file imports, keeps the function as its value.
    """
    values, kernels, node = editor.values, kernels_of(editor.app), statement.value
    if (
        node is None
        or values.of(node).kind != "function"
        or kernels.function_meant_by(node) is None
    ):
        return None
    target = values.target_of(node)
    if is_kept(values, target):
        return None
    if not isinstance(statement, cst.Expr) and target is None:
        return None
    define_prompts_in(editor, node)
    return DROP


def is_kept(values: Values, holder: cst.CSTNode | None) -> bool:
    """Check whether an expression that held a kernel function is to hold the Python function."""
    if not isinstance(holder, cst.Name):
        return isinstance(holder, cst.Attribute)
    bindings = values.bindings(holder.value, holder)
    is_assigned_once = len(bindings) == 1 and values.assigned_expression(holder) is not holder
    if values.is_binding(holder):
        is_assigned_once = len(bindings) == 1
    is_exported = (values.source[holder], holder.value) in values.taken_by_others
    return is_exported or not is_assigned_once


def define_prompts_in(editor: Editor, node: cst.BaseExpression) -> None:
    """Define the function of each prompt that an expression makes, and consume the expression."""
    kernels = kernels_of(editor.app)
    for call in (inner for inner in walk(node) if isinstance(inner, cst.Call)):
        prompt = kernels.prompts.get(call)
        if prompt and prompt not in kernels.decisions.shared:
            for code in _definitions(editor, prompt, editor.import_name):
                editor.define(code)
    kernels.decisions.consume(node)


RULES = [(statement, _rewrite_definition) for statement in (cst.Expr, cst.Assign, cst.AnnAssign)]
