"""Agents and threads

A `ChatCompletionAgent` becomes an `Agent`, with its kernel's functions as its tools.
`get_response`, `invoke` and `invoke_stream` become `run`. A thread becomes a session, which is made
before the first run that needs it. Hosted agents, group chats, orchestrations and processes are
marked with the construct to use, since their agents would be sent other messages.
"""

import html

import libcst as cst

from plandiff.porting.destinations.agent_framework import offers, options, reach, templates
from plandiff.porting.destinations.agent_framework.kernels import kernels_of
from plandiff.porting.destinations.agent_framework.objects import (
    FRAMEWORK,
    origin_call,
    require_own_statement,
)
from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import DROP, dotted_name_of, find_argument, keyword_argument, walk
from plandiff.porting.values import Values

_PARAMETERS = (
    "service kernel name id description instructions plugins arguments function_choice_behavior"
)
_RUNS = ("get_response", "invoke", "invoke_stream")
_USE_A_SESSION = "make a session with `agent.create_session()`, and pass it to each `agent.run`"


def _rewrite_constructor(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite an agent's constructor."""
    values, kernels = editor.values, kernels_of(editor.app)
    if values.of(call.func).leaf != "ChatCompletionAgent":
        return None
    if call in kernels.problems:
        raise CannotRewrite(kernels.problems[call])
    bound = editor.bind_arguments(call, _PARAMETERS, allow_unknown=True)
    if "prompt_template_config" in bound:
        raise CannotRewrite(
            "fill in the template in Python, and pass it as `instructions` to `Agent`"
        )
    kernel = reach.kernel_of_agent(call)
    given_settings = _settings_for(editor, bound.get("arguments"), call)
    settings = options.settings_of(values, given_settings)
    if "service" in bound:
        if "kernel" in bound and kernels.contents_of(kernel).services:
            raise CannotRewrite(
                "pass `Agent` the client of the service that answered, and its tools"
            )
        kernels.decisions.consume(bound.get("kernel"))
        client = editor.new_code(bound["service"])
    else:
        client = reach.client_code(editor, kernel, settings.service_id)
    behavior = settings.given.get(options.BEHAVIOR) or bound.get(options.BEHAVIOR)
    offer = offers.offer_of(editor, behavior, kernel, call)
    kept = {
        name: editor.new_code(bound[name])
        for name in ("id", "name", "description")
        if name in bound
    }
    return editor.format_call(
        editor.import_name(f"{FRAMEWORK}.Agent"),
        client=client,
        **kept,
        instructions=_instructions_code(editor, bound.get("instructions"), bound.get("arguments")),
        tools=offer.tools or None,
        default_options=options.passed_options(editor, given_settings),
        middleware=offer.middleware or None,
    )


def _settings_for(
    editor: Editor, arguments: cst.BaseExpression | None, at: cst.Call
) -> cst.BaseExpression | None:
    """Return the settings among the arguments of an agent or its run, and consume the rest."""
    values = editor.values
    settings = options.settings_in(values, arguments)
    is_known = origin_call(values, arguments) and values.of(arguments).kind == "arguments"
    if (arguments and not is_known) or (settings and not values.is_in_reach(settings, at)):
        raise CannotRewrite("pass the settings among these arguments as `options`")
    kernels_of(editor.app).decisions.consume(arguments)
    return settings


def _instructions_code(
    editor: Editor, instructions: cst.BaseExpression | None, arguments: cst.BaseExpression | None
) -> str | None:
    """Return the code of an agent's instructions, with the variables that the SDK filled in."""
    values = editor.values
    text = values.constant(instructions)
    if instructions is None or text is None or "{{" not in text:
        literals = walk(values.assigned_expression(instructions)) if instructions else ()
        if any("{{$" in str(getattr(node, "value", "")) for node in literals):
            raise CannotRewrite("fill in the instructions' variables in Python, and pass the text")
        return editor.new_code(instructions) if instructions else None
    constructor = origin_call(values, arguments)

    def code_of(slot: str) -> str:
        """Return the code of a variable's value, escaped as the SDK sent it."""
        value = keyword_argument(constructor, slot[1:]) if constructor else None
        if value is None or not values.is_in_reach(value, instructions):
            raise CannotRewrite("fill in the instructions' variables in Python, and pass the text")
        kernels_of(editor.app).decisions.reuse(value)
        constant, code = values.constant(value), editor.new_code(value)
        if isinstance(value, cst.BaseNumber) or (constant and constant == html.escape(constant)):
            return code
        return f"{editor.import_name('html.escape')}(str({code}))"

    kernels_of(editor.app).decisions.consume(instructions)
    template = templates.parse(text)
    return templates.text_code(template.text, template, code_of)


def _run_code(editor: Editor, call: cst.Call) -> tuple[str, cst.BaseExpression | None]:
    """Return the code of an agent's `run`, and any history that is to get its messages."""
    values = editor.values
    bound = editor.bind_arguments(call, "messages thread arguments", allow_unknown=True)
    for name in bound.keys() - {"messages", "thread", "arguments"}:
        raise CannotRewrite(
            f"`agent.run` has no `{name}`; the tools' calls are among the response's `messages`, "
            "and the instructions take no variables"
        )
    settings = _settings_for(editor, bound.get("arguments"), call)
    constructor = origin_call(values, bound.get("arguments"))
    has_variables = constructor and any(arg.value is not settings for arg in constructor.args)
    if has_variables or options.BEHAVIOR in options.settings_of(values, settings).given:
        raise CannotRewrite("pass `agent.run` its `tools` and `options`; it takes no variables")
    messages = [editor.new_code(bound["messages"])] if "messages" in bound else []
    history = _history_in(values, bound.get("thread"))
    if history and (messages or not reach.is_named(history)):
        raise CannotRewrite("add the message to the history, and pass that to `agent.run`")
    code = editor.format_call(
        f"{editor.new_receiver_code(call)}.run",
        *([editor.new_code(history)] if history else messages),
        session=None if history else _session_for(editor, call),
        options=options.passed_options(editor, settings),
        stream="True" if values.method(call, "agent") == "invoke_stream" else None,
    )
    return code, history


def _history_in(values: Values, thread: cst.BaseExpression | None) -> cst.BaseExpression | None:
    """Return the history that a thread is made around, right where the thread is passed."""
    if isinstance(thread, cst.Call) and values.of(thread).kind == "thread":
        return find_argument(thread, 0, "chat_history")
    return None


def _session_for(editor: Editor, run: cst.Call) -> str | None:
    """Return the code of a run's session, made first if the old call would have made it."""
    values = editor.values
    thread = keyword_argument(run, "thread")
    is_read = any(values.of(member.value).origin is run for member in values.attributes["thread"])
    if not is_read or _is_always_a_thread(values, thread):
        return editor.new_code(thread) if thread else None
    require_own_statement(values, run, _USE_A_SESSION)
    new_session = f"{editor.new_receiver_code(run)}.create_session()"
    if thread and dotted_name_of(thread) != "None":
        new_session = f"{editor.new_code(thread)} or {new_session}"
    editor.insert_before(f"{_session_name(editor, run)} = {new_session}")
    return _session_name(editor, run)


def _is_always_a_thread(values: Values, node: cst.BaseExpression | None) -> bool:
    """Check that an expression can be read again, and is never None."""
    if node is None or not reach.is_named(node):
        return False
    assigned = values.assigned_expression(node)
    is_made = isinstance(assigned, cst.Call) and values.of(assigned.func).kind == "sdk"
    is_of_reply = isinstance(assigned, cst.Attribute) and values.method(assigned, "reply", "update")
    return bool(is_made or is_of_reply)


def _session_name(editor: Editor, run: cst.Call) -> str:
    """Return the code that stands for a run's session, from the run onwards."""
    thread = keyword_argument(run, "thread")
    if thread and reach.is_named(thread) and dotted_name_of(thread) != "None":
        return editor.new_code(thread)
    return editor.unique_name("session", run)


def _rewrite_run(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a call that runs an agent."""
    values = editor.values
    method = values.method(call, "agent")
    if method not in _RUNS:
        return None
    if method == "invoke":
        raise CannotRewrite("this gives one reply; get it with `await agent.run(...)`")
    code, history = _run_code(editor, call)
    if history is None:
        return code
    loop = values.parent[call]
    if method != "invoke_stream" or not isinstance(loop, cst.For):
        raise CannotRewrite("pass the history to `agent.run`, and add the response's `messages`")
    stream = editor.unique_name("stream", FRAMEWORK)
    editor.insert_before(f"{stream} = {code}")
    final = f"(await {stream}.get_final_response()).messages"
    editor.insert_after(f"{editor.new_code(history)}.extend({final})")
    return stream


def _reply_code(editor: Editor, call: cst.Call) -> str:
    """Return the code of the reply to a run that is awaited where it stands."""
    code, history = _run_code(editor, call)
    if history is None:
        return f"await {code}"
    require_own_statement(editor.values, call, "add the response's `messages` to the history")
    response = editor.unique_name("response", FRAMEWORK)
    editor.insert_before(f"{response} = await {code}")
    editor.insert_before(f"{editor.new_code(history)}.extend({response}.messages)")
    return response


def _rewrite_awaited(editor: Editor, node: cst.Await) -> cst.CSTNode | str | None:
    call = node.expression
    if isinstance(call, cst.Call) and editor.values.method(call, "agent") == "get_response":
        return _reply_code(editor, call)
    return None


def _rewrite_loop(editor: Editor, loop: cst.For | cst.CompFor) -> cst.CSTNode | None:
    """Rewrite a loop over `agent.invoke(...)`, which only ever went round once."""
    call = loop.iter
    if not (isinstance(call, cst.Call) and editor.values.method(call, "agent") == "invoke"):
        return None
    reply = _reply_code(editor, call)
    is_left_early = any(isinstance(node, cst.Break | cst.Continue) for node in walk(loop))
    block = getattr(loop, "body", None)
    if is_left_early or not isinstance(block, cst.IndentedBlock) or getattr(loop, "orelse", None):
        editor.overrides[call] = f"[{reply}]"
        return editor.rewrite_children(loop).with_changes(asynchronous=None)
    editor.unwrap(block)
    return cst.SimpleStatementLine(
        [editor.make_assignment(editor.code_of(loop.target), reply, call)]
    )


def _rewrite_thread(editor: Editor, member: cst.Attribute) -> str | None:
    """Rewrite `reply.thread` into the session of the run that gave the reply."""
    values = editor.values
    if values.method(member, "reply", "update") != "thread":
        return None
    run = origin_call(values, member.value)
    if run is None or values.scope_of(run) not in values.scopes_around(member):
        raise CannotRewrite(f"a response has no thread; {_USE_A_SESSION}")
    return _session_name(editor, run)


def _drop_needless_assignment(editor: Editor, statement: cst.Assign) -> cst.CSTNode | None:
    """Drop `thread = reply.thread`, where that variable has been the run's session all along."""
    value = statement.value
    if not (isinstance(value, cst.Attribute) and len(statement.targets) == 1):
        return None
    session = _rewrite_thread(editor, value)
    return DROP if session == editor.code_of(statement.targets[0].target) else None


def _deletes_a_thread(values: Values, node: cst.CSTNode) -> bool:
    """Check for `await thread.delete()`, also with `if thread else None` after it."""
    if isinstance(node, cst.IfExp) and dotted_name_of(node.orelse) == "None":
        node = node.body
    call = node.expression if isinstance(node, cst.Await) else None
    return isinstance(call, cst.Call) and values.method(call, "thread") == "delete"


def _drop_deletion(editor: Editor, statement: cst.Expr | cst.If) -> cst.CSTNode | None:
    """Drop the deletion of a thread, which only emptied a history that was not to be used again."""
    if isinstance(statement, cst.Expr):
        return DROP if _deletes_a_thread(editor.values, statement.value) else None
    match statement:
        case cst.If(
            body=cst.IndentedBlock([cst.SimpleStatementLine([cst.Expr(value)])]), orelse=None
        ):
            is_first_branch = not isinstance(editor.values.parent[statement], cst.If)
            if is_first_branch and _deletes_a_thread(editor.values, value):
                return cst.SimpleStatementLine([])
    return None


def _rewrite_new_thread(editor: Editor, call: cst.Call) -> str | None:
    if editor.values.of(call.func).leaf != "ChatHistoryAgentThread":
        return None
    if call.args:
        raise CannotRewrite("keep the history as a list, and pass that to each `agent.run`")
    return f"{editor.import_name(f'{FRAMEWORK}.AgentSession')}()"


RULES = [
    (cst.Call, _rewrite_constructor),
    (cst.Call, _rewrite_run),
    (cst.Call, _rewrite_new_thread),
    (cst.Await, _rewrite_awaited),
    (cst.For, _rewrite_loop),
    (cst.CompFor, _rewrite_loop),
    (cst.Attribute, _rewrite_thread),
    (cst.Assign, _drop_needless_assignment),
    (cst.Expr, _drop_deletion),
    (cst.If, _drop_deletion),
]
