"""Clients that the user's code builds reach plandiff's model, and never see a real key."""

import socket

import pytest

from plandiff.environments.interpreters import Recipe, prepare
from plandiff.runtime.workers import worker_environment

FLOW = """
import openai, semantic_kernel
from semantic_kernel.connectors.ai.open_ai import AzureChatCompletion, OpenAIChatCompletion

def key():
    try:
        from semantic_kernel.utils.settings import openai_settings_from_dot_env
    except ImportError:
        return None
    return openai_settings_from_dot_env()[0]

def prompt():
    kernel = semantic_kernel.Kernel()
    kernel.add_service({service})
    return kernel, kernel.add_function(plugin_name="W", function_name="ask", prompt="Greet")

async def whole(_, arguments):
    kernel, function = prompt()
    return await kernel.invoke(function)

async def streamed(_, arguments):
    kernel, function = prompt()
    # The modern SDK asks for the token counts, which come in a chunk with no text.
    return "|".join([str(c[0]) async for c in kernel.invoke_stream(function) if str(c[0])])
"""
OPENAI = 'OpenAIChatCompletion(ai_model_id="m", api_key=key())'
PLUGIN_CASE = 'plan: <plan><function.P-f/></plan>\nplugins: {P: "plugin.py:P"}\n'


@pytest.fixture
def decoy():
    """The address that the user's code names. Nothing may connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def greet(folder, service, flow="whole"):
    folder.write("app.py", FLOW.format(service=service))
    result = folder.result(f"""
        flow: {{old: "app.py:{flow}", modern: "app.py:{flow}"}}
        model: {{replies: [{{match: Greet, reply: good day}}]}}
        compare: {{ignore: settings}}
    """)
    assert result.verdict == "same", (result.problems, result.differences)
    assert len(result.old.steps[0].requests) == len(result.modern.steps[0].requests) == 1
    return result.modern.result


@pytest.mark.parametrize(
    "service",
    [
        OPENAI,
        'AzureChatCompletion(deployment_name="m", endpoint="https://DECOY", api_key="k")',
        'OpenAIChatCompletion(ai_model_id="m", async_client='
        'openai.AsyncOpenAI(api_key="k", base_url="http://DECOY/proxy/v1"))',
    ],
)
def test_a_connector_of_the_users_own_reaches_the_local_model(folder, decoy, service):
    assert greet(folder, service.replace("DECOY", decoy)) == "good day"


def test_a_reply_is_streamed(folder):
    assert greet(folder, OPENAI, "streamed") == "good |day"


def test_what_is_embedded_is_compared(folder):
    body = """
        def f(self):
            made = openai.OpenAI().embeddings.create(model="e", input=[openai.__version__])
            return len(made.data[0].embedding)
    """
    folder.plugin(body, header="import openai")
    result = folder.result(PLUGIN_CASE)
    assert result.old.result == result.modern.result == "256"
    assert (result.verdict, result.causes()) == ("diverged", ["prompt-changed"])


def test_keys_are_left_out_of_a_workers_environment(monkeypatch):
    for name in ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "PLANDIFF_API_KEY", "SHOP_TOKEN"):
        monkeypatch.setenv(name, "made-up-secret")
    monkeypatch.setenv("SHOP_REGION", "north")
    environment = worker_environment()
    assert "made-up-secret" not in environment.values()
    assert environment["SHOP_REGION"] == "north"


def test_keys_in_a_dotenv_file_are_replaced(folder):
    folder.write(".env", "SHOP_TOKEN=made-up-secret\nSHOP_REGION=north")
    body = "def f(self): return os.environ['SHOP_TOKEN'] + ' ' + os.environ['SHOP_REGION']"
    folder.plugin(body, header="import os, dotenv\ndotenv.load_dotenv()")
    result = folder.result(PLUGIN_CASE)
    assert result.old.result == result.modern.result == "plandiff-placeholder-shop-token north"


def test_a_failure_of_the_loopback_model_is_an_error(folder):
    ask = """
    def f(self) -> str:
        with contextlib.suppress(Exception):
            openai.OpenAI().chat.completions.create(model="m", messages=[], n="two")
        return "went on"
    """
    folder.plugin(ask, header="import contextlib, openai")
    result = folder.result("plan: <plan><function.P-f/></plan>\nplugins: {P: 'plugin.py:P'}")
    assert result.verdict == "error"
    assert "plandiff's model failed on a request: TypeError" in result.problems[0]


def test_no_token_is_fetched_and_no_proxy_is_used(folder):
    body = """
        def f(self):
            client = openai.AzureOpenAI(
                azure_endpoint="https://a.invalid", api_version="1", azure_ad_token_provider=fetch
            )
            client.chat.completions.create(model="chat", messages=[])
            with contextlib.suppress(openai.NotFoundError):
                openai.OpenAI().models.list()
            return "asked"
    """
    folder.plugin(body, header="import contextlib, openai\ndef fetch(): raise PermissionError")
    result = folder.result(PLUGIN_CASE + "env: {ALL_PROXY: 'socks5://127.0.0.1:1'}")
    assert (result.verdict, result.old.result) == ("same", "asked")
    (chat,), (other,) = result.modern.steps[0].requests, result.modern.steps[0].http
    assert chat.settings == {"model": "chat", "api-version": "1"}
    assert other.request["url"] == "https://api.openai.com/v1/models"


TOOLS = """
from semantic_kernel.connectors.ai import FunctionChoiceBehavior, PromptExecutionSettings

async def run(kernel, arguments):
    settings = PromptExecutionSettings(function_choice_behavior=FunctionChoiceBehavior.Auto())
    ask = kernel.add_function(
        "Chat", function_name="ask", prompt="Sort", prompt_execution_settings=settings
    )
    return await kernel.invoke(ask)
"""


def test_tools_are_compared_called_from_the_script_or_listed_as_unseen(folder):
    (modern,) = prepare([Recipe("modern")], print)
    folder.write("plandiff.toml", f"[old]\ninterpreter = '{modern}'")
    folder.write("app.py", TOOLS)
    folder.plugin("def sort(self, codes: list[str]): return sorted(codes)")
    folder.plugin("def sort(self, codes: list[int]): return sorted(codes)", "other.py")
    case = "flow: {old: 'app.py:run', modern: 'app.py:run'}\ncompare: {ignore: settings}\n"
    both = case + "plugins: {P: 'plugin.py:P'}\n"
    assert {item.kind for item in folder.result(both).unseen} == {"tools"}

    calls = "[{function: P-sort, arguments: {codes: [b, a]}}]"
    called = folder.result(
        both + f"model: {{replies: [{{match: Sort, calls: {calls}, times: 1}}]}}"
    )
    assert (called.verdict, called.unseen, called.old.steps[0].calls[0].value) == (
        "same",
        [],
        ["a", "b"],
    )

    (difference,) = folder.result(
        case + "plugins: {P: {old: 'plugin.py:P', modern: 'other.py:P'}}"
    ).differences
    assert (difference.cause, "codes.items.type" in difference.why) == ("tool-schema", True)


@pytest.mark.parametrize(
    ("old", "modern", "verdict"),
    [
        ("2023-05-15", "2024-10-21", "same"),
        ("2023-05-15", "2025-01-01-preview", "diverged"),
        ("2024-02-01", "2024-10-21", "diverged"),
        ("2023-05-15", "2023-05-15", "diverged"),
    ],
)
def test_azure_refuses_what_a_version_lacks_and_only_one_move_is_allowed(
    folder, old, modern, verdict
):
    body = f"""
        def f(self):
            version = "{old}" if semantic_kernel_version().startswith("0") else "{modern}"
            client = openai.AzureOpenAI(azure_endpoint="https://a.invalid", api_version=version)
            tools = [{{"type": "function", "function": {{"name": "count"}}}}]
            client.chat.completions.create(model="chat", messages=[], tools=tools)
    """
    header = "import importlib.metadata, openai\n"
    header += "def semantic_kernel_version(): return importlib.metadata.version('semantic-kernel')"
    folder.plugin(body, header=header)
    result = folder.result(PLUGIN_CASE + "env: {AZURE_OPENAI_API_KEY: made-up}")
    assert result.verdict == verdict
    assert ("has no `tools`" in str(result.modern.steps[0].error)) == (old == modern)
