"""`--to` chooses the pins, the settings and the checks, and is remembered."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from labels import commit
from uv import find_uv_bin

from plandiff.errors import UsageError

EXAMPLES = Path(__file__).parents[3] / "examples"
LATER = """
    from semantic_kernel import Kernel
    from semantic_kernel.connectors.ai.open_ai import AzureChatCompletion
    from semantic_kernel.core_plugins import HttpPlugin, TimePlugin
    from semantic_kernel.memory import VolatileMemoryStore

    kernel, store = Kernel(), VolatileMemoryStore()
    kernel.add_service(AzureChatCompletion(api_key="k"))
    kernel.add_plugin(TimePlugin(), "time")
    kernel.add_plugin(HttpPlugin(), "http")
    kernel.add_plugin_from_openapi("shop", "shop.json")
"""
AGENT = """
    from semantic_kernel.agents import ChatCompletionAgent
    from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion

    agent = ChatCompletionAgent(service=OpenAIChatCompletion("gpt"))
"""


def on_the_modern_sdk(app, code):
    app.write("requirements.txt", "semantic-kernel==1.36.0\nhttpx\n")
    app.write("main.py", code)
    commit(app.path)


@pytest.mark.parametrize("name", ["1.28.1", "1x", "langchain", ""])
def test_anything_else_is_refused(app, name):
    with pytest.raises(UsageError, match="a later release, latest, or agent-framework"):
        app.port(to=name)


def test_a_later_release_marks_what_it_blocks_and_notes_what_it_deprecates(app):
    on_the_modern_sdk(app, LATER)
    assert app.port(write=False)["files"] == []
    made = app.port(to="1.45")
    http, openapi = (mark["advice"] for mark in made["by_hand"])
    assert "give HttpPlugin" in http and "`allowed_domains`" in http
    assert "give OpenAPIFunctionExecutionParameters" in openapi
    assert made["notes"] == ["1.45.0 has deprecated `VolatileMemoryStore`"]
    assert 'os.environ.get("AZURE_OPENAI_API_VERSION", "2024-10-21")' in app.read("main.py")
    assert app.read("requirements.txt") == "semantic-kernel==1.45.0\nhttpx\n"
    assert '[modern]\nsdk = "1.45.0"' in app.read("plandiff.toml")


def test_an_option_that_allows_it_again_settles_the_mark(app):
    on_the_modern_sdk(app, LATER.replace("HttpPlugin()", "HttpPlugin(allowed_domains={'a.b'})"))
    assert ["OpenAPI" in mark["advice"] for mark in app.port(to="1.45.0")["by_hand"]] == [True]


def test_a_second_port_keeps_the_destination_and_its_marks(app):
    on_the_modern_sdk(app, AGENT + "    agent.as_mcp_server()\n")
    first = app.port(to="agent-framework")
    pins = "agent-framework-core==1.26.0\nagent-framework-openai==1.18.2\nhttpx\n"
    assert (app.read("requirements.txt"), len(first["by_hand"])) == (pins, 1)
    second = app.port()
    assert (second["files"], second["by_hand"]) == ([], first["by_hand"])
    assert second["destination"] == "agent-framework"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '[project]\nrequires-python = ">=3.10"\ndependencies = ["semantic-kernel==1.36.0"]\n',
            '[project]\nrequires-python = ">=3.11"\ndependencies = '
            '["agent-framework-core==1.26.0", "agent-framework-openai==1.18.2"]\n',
        ),
        (
            '[tool.poetry.dependencies]\npython = "^3.10"\nsemantic-kernel = "1.36.0"\n',
            '[tool.poetry.dependencies]\npython = "^3.11"\n'
            'agent-framework-core = "1.26.0"\nagent-framework-openai = "1.18.2"\n',
        ),
    ],
)
def test_a_pyproject_gets_the_frameworks_packages_and_python(app, before, after):
    (app.path / "requirements.txt").unlink()
    app.write("pyproject.toml", before)
    app.write("main.py", AGENT)
    commit(app.path)
    assert app.port(to="agent-framework")["by_hand"] == []
    assert app.read("pyproject.toml") == after


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("def show(holder):\n    print(holder.get().content)\nshow({1: agent})", "no `content`"),
        ("def ask(x):\n    return x.get_chat_message_content()", "no `get_chat_message_content`"),
        ("def show(all: list[ChatMessageContent]):\n    print(all.pop())", "does not print"),
    ],
)
def test_verifying_marks_what_no_rewrite_could_follow(app, code, advice):
    imports = "from semantic_kernel.contents import ChatMessageContent\n"
    on_the_modern_sdk(app, imports + AGENT.replace("    ", "") + code + "\n")
    marks = app.port(to="agent-framework")["by_hand"]
    assert any(advice in mark["advice"] for mark in marks)


def test_openais_own_reply_is_not_taken_for_the_sdks(app):
    code = "    def show(x):\n        print(x.get().choices[0].message)\n    show({1: agent})\n"
    on_the_modern_sdk(app, AGENT + code)
    assert app.port(to="agent-framework")["by_hand"] == []


@pytest.mark.parametrize(
    "destinations",
    [
        pytest.param(["agent-framework"], marks=pytest.mark.long),
        pytest.param(["latest"], marks=pytest.mark.sweep),
        pytest.param(["1.36.0", "agent-framework"], marks=pytest.mark.sweep),
    ],
    ids=" then ".join,
)
def test_the_tutorials_app_runs_from_its_ported_requirements(folder, destinations):
    shutil.copytree(EXAMPLES / "gifts", folder.path, dirs_exist_ok=True)
    pretend = sys.executable, EXAMPLES / "pretend.py"
    commit(folder.path)
    capture = folder.command("capture", "--program", "--", "main.py", "baking")
    subprocess.run([*pretend, *capture], cwd=folder.path, check=True)
    for destination in destinations:
        done = folder.plandiff("port", "--write", "--to", destination)
        assert done.returncode == 0, done.stdout
        assert "1 run of the cases passed" in done.stdout
        commit(folder.path)
    venv, uv = folder.path / ".venv", find_uv_bin()
    subprocess.run([uv, "venv", "--quiet", f"--python={sys.executable}", venv], check=True)
    install = uv, "pip", "install", "--quiet", f"--python={venv}", "-r", "requirements.txt"
    subprocess.run(install, cwd=folder.path, check=True)
    app = *pretend, venv / "bin/python", "main.py", "hiking"
    environment = os.environ | {"NO_PROXY": "127.0.0.1"}
    printed = subprocess.check_output(app, cwd=folder.path, env=environment, text=True)
    assert printed == "Enjoy a flask.\n"
