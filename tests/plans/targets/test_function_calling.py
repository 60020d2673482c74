"""Automatic function calling, through the real connector."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from plandiff.plans.planners import parse_plan
from plandiff.plans.targets import target_named
from plandiff.replay.tool_loop import PLUMBING_NOTE
from plandiff.replay.upstream import Upstream

PLUGIN = """
def normalize(self, input: str) -> str:
    return input.strip().upper()
def label(self, input: str, prefix: str = "?") -> str:
    return f"{prefix}:{input}"
def nothing(self) -> None:
    return None
def entry(self, input: str) -> dict:
    return {"name": input}
def fail(self, input: str) -> str:
    raise ValueError("no")
def needs(self, amount: int) -> str:
    return str(amount)
def write(self, kernel) -> str:
    Path("note.txt").write_text(type(kernel).__name__)
    return str(Path("note.txt").absolute())
def read(self, input: str) -> str:
    return Path(input).read_text()
"""

NAIVE = """
from semantic_kernel.connectors.ai import FunctionChoiceBehavior, PromptExecutionSettings
from semantic_kernel.contents import ChatHistory
from semantic_kernel.functions import KernelArguments

SETTINGS = PromptExecutionSettings(function_choice_behavior=FunctionChoiceBehavior.Auto())

async def chat(kernel, arguments):
    history = ChatHistory()
    history.add_user_message("Label it")
    return await kernel.get_service().get_chat_message_content(history, SETTINGS, kernel=kernel)

async def prompt(kernel, arguments):
    return await kernel.invoke_prompt("Label it", arguments=KernelArguments(settings=SETTINGS))
"""

LABEL = '<function.P-normalize/><function.label prefix="item"/>'


def steps(*names):
    return "".join(f"<function.P-{name}/>" for name in names)


def case(plan, more="", plugins=""):
    return (
        f"plan: '<plan>{plan}</plan>'\nplugins: {{P: 'plugin.py:P'{plugins}}}\ngoal: Label it\n"
        f"arguments: {{input: ' a '}}\ntarget: function-calling\n{more}"
    )


@pytest.fixture(autouse=True)
def project(folder):
    folder.plugin(PLUGIN, header="from pathlib import Path")
    folder.write("naive.py", NAIVE)


@pytest.mark.parametrize(
    ("plan", "more", "text"),
    [
        (LABEL, "", "item:A"),
        (steps("normalize") * 150, "timeout: 200", "A"),
        (steps("nothing", "label"), "", "?:"),
        (steps("normalize", "entry", "label"), "", "?:A"),
        (steps("write", "read"), "", "Kernel"),
        (steps("gone", "nothing", "label"), "allow_missing_functions: true", "?:"),
        (LABEL, "flow: naive.py:chat", "item:A"),
        (LABEL, "flow: naive.py:prompt", "item:A"),
    ],
    ids=["label", "long", "none", "dict", "scratch", "missing", "own chat", "own prompt"],
)
def test_the_plans_calls_are_made_in_order(folder, plan, more, text):
    result = folder.result(case(plan, more))
    assert (result.modern.result, result.differences, result.verdict) == (text, [], "same")
    assert len(result.modern.events) == len(result.modern.steps) + 1
    assert result.notes == [PLUMBING_NOTE]


def test_a_prompt_function_gets_its_usual_reply(folder):
    folder.write("prompts/ask/skprompt.txt", "Say {{$input}}")
    folder.write("prompts/ask/config.json", "{}")
    plan = "<function.Q-ask/>" + steps("label")
    result = folder.result(case(plan, "model: {replies: [{match: ., reply: hi}]}", ", Q: prompts"))
    assert result.modern.result == "?:hi"
    assert set(result.causes()) <= {"model-settings"}


@pytest.mark.parametrize(
    ("second", "more", "status", "error", "ran"),
    [
        ("gone", "", "rejected", "KernelFunctionNotFoundError", 0),
        ("fail", "", "failed", "ValueError: no", 2),
        ("needs", "", "failed", "Missing required argument", 1),
        ("label", "tools: [P-normalize]", "failed", "not part of the provided tools", 1),
    ],
)
def test_a_failure_ends_the_flow(folder, second, more, status, error, ran):
    modern = folder.result(case(steps("normalize", second, "normalize"), more)).modern
    assert (modern.status, len(modern.steps)) == (status, ran)
    assert error in str(modern.error)


@pytest.mark.parametrize("flow", ["chat", "prompt"])
@pytest.mark.parametrize(
    ("plan", "cause", "ran"),
    [(steps("label") * 7, "step-cap", 5), (steps("fail", "label"), "error-sent-to-model", 1)],
    ids=["cap", "error"],
)
def test_a_naive_flow_falls_into_the_trap(folder, flow, plan, cause, ran):
    result = folder.result(case(plan, f"flow: naive.py:{flow}"))
    assert (result.modern.status, len(result.modern.steps)) == ("completed", ran)
    assert result.causes() == [cause]


def test_it_says_that_it_cannot_resume(folder):
    result = folder.result(case(LABEL, "pause: {after: 1}"))
    assert result.verdict == "error"
    assert "function-calling cannot resume" in result.problems[0]


def test_the_flow_passes_ruff():
    plan = parse_plan(f"<plan>{LABEL}</plan>")
    source = target_named("function-calling").translator_for_tools(["P-label"])(
        plan, 'a "goal"\n', False
    )
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "-"]
    checked = subprocess.run(command, input=source, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


class Chooser(BaseHTTPRequestHandler):
    """A model that labels with the next of its server's prefixes each time."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        done = sum(message["role"] == "tool" for message in body["messages"])
        message = {"content": "Done."}
        if done < 2:
            if not self.server.prefixes:
                self.send_error(400)
                return
            given = (
                {"input": "A", "prefix": self.server.prefixes.pop(0)} if done else {"input": " a "}
            )
            function = {"name": ["P-normalize", "P-label"][done], "arguments": json.dumps(given)}
            message = {"tool_calls": [{"id": f"c{done}", "type": "function", "function": function}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


@pytest.fixture
def endpoint():
    with HTTPServer(("127.0.0.1", 0), Chooser) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_model_gets_the_goal_the_arguments_and_the_chosen_tools(folder, endpoint):
    endpoint.prefixes = ["item", "item"]
    text = case(LABEL, "tools: [P-normalize, P-label]")
    result = folder.result(text, upstream=Upstream(endpoint.url), samples=2)
    assert (result.verdict, result.samples.followed_plan, len(endpoint.bodies)) == ("same", 2, 6)
    assert PLUMBING_NOTE not in result.notes
    first = endpoint.bodies[0]
    assert {tool["function"]["name"] for tool in first["tools"]} == {"P-normalize", "P-label"}
    assert first["messages"][-1]["content"] == 'Goal: Label it\nArguments: {"input": " a "}'


def test_an_endpoint_that_refuses_is_an_error_and_is_asked_no_more(folder, endpoint):
    endpoint.prefixes = []
    result = folder.result(case(LABEL), upstream=Upstream(endpoint.url), samples=3)
    assert (result.verdict, result.samples, len(endpoint.bodies)) == ("error", None, 1)
    assert "400" in result.problems[0]


def test_one_stray_sample_fails_the_run(folder, endpoint):
    endpoint.prefixes = ["item", "thing", "item"]
    folder.write("case.yaml", case(LABEL))
    options = "--endpoint", endpoint.url, "--samples", 3, "--json", "report.json"
    done = folder.plandiff("run", "case.yaml", *options)
    assert done.returncode == 1, done.stderr
    assert "in 2 of 3 samples" in " ".join(done.stdout.split())
    (run,) = json.loads((folder.path / "report.json").read_text())["runs"]
    assert run["samples"] == {"taken": 3, "followed_plan": 2}
    assert run["modern"]["result"] == "thing:A"
    assert not list(folder.path.glob("*.replies.json"))


def test_the_terminal_says_once_that_this_is_plumbing(folder):
    folder.write("case.yaml", case(LABEL, "runs: [{name: one}, {name: two}]"))
    done = folder.plandiff("run", "case.yaml")
    assert (done.returncode, done.stdout.count("plumbing")) == (0, 1), done.stderr
