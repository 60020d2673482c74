"""A program on the SDK is compared with ports of it to Agent Framework that are written by hand."""

import textwrap

import pytest
from labels import commit

from plandiff.environments.interpreters import Recipe, prepare

OLD = """
    import asyncio, os, sqlite3
    from pydantic import BaseModel
    from semantic_kernel import Kernel
    from semantic_kernel.agents import ChatCompletionAgent
    from semantic_kernel.connectors.ai.open_ai import AzureChatCompletion, OpenAIChatCompletion
    from semantic_kernel.functions import kernel_function

    database = sqlite3.connect(":memory:")

    class Order(BaseModel):
        item: str

    class Stock:
        @kernel_function(description="Look")
        def shelf(self, {parameter}):
            {body}

    async def main():
        service = {service}
        kernel = Kernel(services=[service])
        stock = kernel.add_plugin(Stock(), "Stock")
        agent = ChatCompletionAgent(kernel=kernel, name="Clerk", instructions="Be brief.")
        {main}

    asyncio.run(main())
"""
NEW = """
    import asyncio, os, sqlite3
    from agent_framework import Agent, Message, function_middleware, tool
    from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient
    from dotenv import load_dotenv
    from pydantic import BaseModel

    database = sqlite3.connect(":memory:")

    class Order(BaseModel):
        item: str

    @function_middleware
    async def report(context, call_next):
        try:
            await call_next()
        except Exception as error:
            name = context.function.name
            context.result = f"An error occurred while invoking the function {{name}}: {{error}}"

    {decorator}
    {define} shelf({parameter}):
        {body}

    async def main():
        {first}
        client = {client}
        agent = Agent(client, "Be brief.", name="Clerk", tools=[shelf], {more})
        {port}

    asyncio.run(main())
"""
ASK = "Look at the front"
CHAT = "OpenAIChatCompletionClient"
USUAL = {
    "parameter": "name: str = 'back'",
    "body": "return name.upper()",
    "service": "OpenAIChatCompletion('m')",
    "main": f"""
        first = await agent.get_response({ASK!r})
        print(first, await agent.get_response("Thanks", thread=first.thread))""",
    "decorator": "@tool(name='Stock-shelf', description='Look')",
    "define": "def",
    "first": "pass",
    "client": f"{CHAT}('m')",
    "more": "",
    "port": f"""
        session = agent.create_session()
        first = await agent.run({ASK!r}, session=session)
        print(first, await agent.run("Thanks", session=session))""",
    "arguments": "{name: front}",
    "times": 1,
    "case": "",
}
AZURE = "azure_endpoint=os.environ['AZURE_OPENAI_ENDPOINT'], api_version='2024-10-21'"
UNSTORED = "default_options={'store': False}"
STREAM = {
    "main": "async for piece in agent.invoke_stream('Sing'): print(piece, end='')",
    "port": "async for piece in agent.run('Sing', stream=True): print(piece, end='')",
}
DOTENV = "unset: ['OPENAI_*', 'AZURE_*']\ndotenv: {.env: {OPENAI_API_KEY: key}}"
# Each cause has what the app is like, and what a naive port and a careful one do.
PITFALLS = {
    "tool-name": ({}, {"decorator": "@tool(description='Look')"}, {}),
    "tool-result": (
        {"body": "return {'tea': None}"},
        {},
        {"decorator": "@tool(name='Stock-shelf', description='Look', result_parser=str)"},
    ),
    "tool-error": (
        {"body": "raise KeyError(name)", "case": "expect: {failed_steps: [1]}"},
        {},
        {"more": "middleware=[report]"},
    ),
    "tool-limit": (
        {
            "times": 7,
            "main": f"await agent.get_response({ASK!r})",
            "port": f"await agent.run({ASK!r})",
        },
        {},
        {"client": f"{CHAT}('m', function_invocation_configuration={{'max_iterations': 5}})"},
    ),
    "tool-thread": (
        {"body": "return str(database.execute('select 1').fetchall())"},
        {},
        {"define": "async def"},
    ),
    "other-provider": (
        {"service": "AzureChatCompletion(deployment_name='m')"},
        {},
        {"client": f"{CHAT}('m', {AZURE})"},
    ),
    "setting-not-found": ({"case": DOTENV}, {}, {"first": "load_dotenv()"}),
    "stored-conversation": ({"client": "OpenAIChatClient('m')"}, {}, {"more": UNSTORED}),
    "repeated-text": (STREAM, {"client": "OpenAIChatClient('m')", "more": UNSTORED}, {}),
}


@pytest.fixture
def compare(folder):
    """Return a function that writes both programs with some parts changed, and runs them."""
    (python,) = prepare([Recipe("modern")], print)
    settings = f"[old]\ninterpreter = '{python}'\n[modern]\nsdk = 'agent-framework'\n"
    folder.write("plandiff.toml", settings)

    def compare(**changes):
        parts = USUAL | changes
        folder.write("old.py", OLD.format(**parts))
        folder.write("new.py", NEW.format(**parts))
        call = f"{{function: Stock-shelf, arguments: {parts['arguments']}}}"
        reply = f"{{match: {ASK}, times: {parts['times']}, calls: [{call}]}}"
        case = f"program: {{old: old.py, modern: new.py}}\nmodel: {{replies: [{reply}]}}\n"
        return folder.result(case + parts["case"])

    return compare


def causes(result):
    return {difference.cause for difference in result.differences} - {"knock-on"}


@pytest.mark.parametrize("cause", PITFALLS)
def test_a_naive_port_diverges_and_a_careful_one_passes(compare, cause):
    app, naive, careful = PITFALLS[cause]
    result = compare(**app | naive)
    assert (result.verdict, causes(result)) == ("diverged", {cause})
    assert "`" in next(d.remedy for d in result.differences if d.cause == cause)
    result = compare(**app | careful)
    assert (result.verdict, result.differences, result.problems) == ("same", [], [])


def test_three_errors_in_a_row_end_the_calls(compare):
    app, _, careful = PITFALLS["tool-limit"]
    app = app | careful | {"body": "raise KeyError(name)", "times": 4}
    app["case"] = "expect: {failed_steps: [1, 2, 3, 4]}"
    assert causes(compare(**app)) == {"tool-limit", "tool-error"}
    assert compare(**app, more="middleware=[report]").verdict == "same"


def test_a_model_among_the_arguments_arrives_as_a_dict(compare):
    result = compare(parameter="name: Order", body="return 'ok'", arguments="{name: {item: tea}}")
    assert causes(result) == {"tool-argument"}


def test_a_renamed_tool_hides_no_other_difference(compare):
    result = compare(decorator="@tool(description='Peek')")
    assert causes(result) == {"tool-name", "tool-schema"}
    assert [step.function for step in result.modern.steps] == ["Stock-shelf"]
    assert result.modern.sdk == "agent-framework 1.26.0"
    assert result.modern.events == [{"turn": "Clerk", "requests": n} for n in (2, 1)]


@pytest.mark.parametrize("client", [f"{CHAT}('m')", "OpenAIChatClient('m')"])
def test_a_forgotten_session_is_a_difference_on_either_api(compare, client):
    port = f"print(await agent.run({ASK!r}), await agent.run('Thanks'))"
    assert "prompt-changed" in causes(compare(client=client, port=port))


def test_azure_serves_both_apis_and_refuses_what_an_early_version_lacks(compare):
    service = "AzureChatCompletion(deployment_name='m', api_version='2024-02-01')"
    endpoint = "azure_endpoint=os.environ['AZURE_OPENAI_ENDPOINT']"
    responses = compare(service=service, client=f"OpenAIChatClient('m', {endpoint})", more=UNSTORED)
    assert responses.verdict == "same"
    assert compare(service=service, client=f"{CHAT}('m', {AZURE})").verdict == "same"
    early = f"{CHAT}('m', {endpoint}, api_version='2024-02-01')"
    result = compare(service=service, client=early, more="default_options={'max_tokens': 9}")
    assert "has no `max_completion_tokens`" in result.modern.error.message


PROMPT = """
        brief = kernel.add_function("Writer", function_name="brief", prompt="Sum up {{$input}}")
        print(await kernel.invoke(brief, input=str(await kernel.invoke(stock["shelf"]))))"""
ASKING = "print(await client.get_response([Message('user', [{}])]))"


def test_a_turn_is_lined_up_with_its_prompt(compare):
    result = compare(main=PROMPT, port=ASKING.format("f'Sum up {shelf()}'"))
    assert (result.verdict, result.unseen) == ("same", [])
    assert [step.function for step in result.modern.steps] == ["Stock-shelf", "Writer-brief"]
    first = compare(main=PROMPT, port=ASKING.format("f'Sum {shelf()}'")).differences[0]
    assert (first.functions, first.cause) == (["Writer-brief"], "prompt-changed")


def test_a_call_in_a_template_may_come_before_the_turn(compare):
    main = "print(await kernel.invoke_prompt('Sum up {{Stock.shelf}}'))"
    assert compare(main=main, port=ASKING.format("f'Sum up {shelf()}'")).verdict == "same"


@pytest.mark.parametrize(
    ("text", "case", "verdict"),
    [
        ("f'Sum up {shelf()}'", "", "same"),
        ("'Sum up BACK'", "", "diverged"),
        ("f'Sum up {shelf() and shelf()}'", "", "diverged"),
        ("f'Sum up {shelf()}'", "stubs: {Stock-shelf: {returns: BACK}}", "diverged"),
    ],
)
def test_a_plain_function_has_to_be_called_as_often(compare, text, case, verdict):
    result = compare(main=PROMPT, decorator="", port=ASKING.format(text), case=case)
    assert result.verdict == verdict
    assert any("plain function" in spot.detail for spot in result.unseen) == (verdict == "same")


def test_stubs_and_faults_reach_a_tool(compare):
    result = compare(body="raise SystemExit", case="stubs: {Stock-shelf: {returns: full}}")
    assert (result.verdict, result.modern.steps[0].value) == ("same", "full")
    result = compare(
        more="middleware=[report]", case="faults: [{function: Stock-shelf, raise: ValueError}]"
    )
    assert (result.verdict, result.modern.faults_fired) == ("same", [0])


def test_a_flow_is_refused_without_a_kernel(compare, folder):
    folder.plugin("def f(self): return 'a'")
    folder.write("flow.py", "async def run(kernel, arguments): return 'a'")
    result = folder.result(
        "plugins: {P: 'plugin.py:P'}\nflow: {old: 'flow.py:run', modern: 'flow.py:run'}"
    )
    assert result.verdict == "error"
    assert "needs a kernel" in result.problems[0]


@pytest.mark.long
def test_a_capture_is_replayed_on_the_responses_api(compare, folder, model):
    def answer(prompt):
        return (
            ("Stock-shelf", {"name": "front"}) if prompt.endswith(ASK) else f"{len(prompt)} heard"
        )

    model.answer = answer
    folder.write("main.py", OLD.format(**USUAL))
    commit(folder.path)
    assert folder.plandiff("capture", "--program", "--", "main.py", env=model.env).returncode == 0
    ported = USUAL | {"client": "OpenAIChatClient('m')", "more": UNSTORED}
    folder.write("main.py", textwrap.dedent(NEW.format(**ported)))
    done = folder.plandiff("run", "cases", "--old-ref", "HEAD", "--html", "page.html")
    assert done.returncode == 0, done.stdout
    assert "modern agent-framework 1.26.0" in " ".join(done.stdout.split())
    # The middleware is written, and never used.
    assert "main.py:14" in done.stdout
