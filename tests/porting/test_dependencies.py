"""The ported requirements resolve, with as few pins moved as may be."""

import os
import sys
import tomllib

import pytest
from labels import commit

from plandiff.environments.cache import site_packages_of
from plandiff.environments.interpreters import Recipe, prepare
from plandiff.environments.type_checker import Script
from plandiff.porting.packages import needs_of
from plandiff.porting.rewrites.pins import PinChanges, port_pip_commands, port_pyproject
from plandiff.porting.saved import SavedFile

CHANGES = PinChanges({"semantic-kernel": "1.36.0", "openai": "2.0"}, {"mongo"}, ["httpx"])


def test_a_dockerfiles_pip_commands_get_the_new_pins():
    old = (
        "RUN apt x \\\n && pip install -U 'openai<1' \\\n  semantic_kernel flask && echo openai==1"
    )
    assert port_pip_commands(old, CHANGES) == (
        "RUN apt x \\\n && pip install -U 'openai==2.0' \\\n"
        '  "semantic_kernel[mongo]==1.36.0" httpx flask && echo openai==1'
    )


def test_a_pyproject_gets_a_python_that_the_sdk_runs_on(tmp_path):
    old = """
        [project]
        requires-python = ">=3.8.1,<4"
        [tool.poetry.dependencies]
        python = "^3.11"
        semantic-kernel = "^0.9"
        openai = "^0.28"
    """
    new = tomllib.loads(port_pyproject(SavedFile(tmp_path, old.encode()), CHANGES).decode())
    assert new["project"]["requires-python"] == ">=3.10,<4"
    assert new["tool"]["poetry"]["dependencies"] == {
        "python": "^3.11",
        "semantic-kernel": {"version": "1.36.0", "extras": ["mongo"]},
        "openai": "^2.0",
        "httpx": "*",
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "extras", "additions"),
    [
        ("from semantic_kernel.connectors.ai.open_ai import AzureChatCompletion", set(), []),
        ("from semantic_kernel.connectors.ai.ollama import OllamaChatCompletion", {"ollama"}, []),
        ("from semantic_kernel.connectors.qdrant import QdrantStore", {"qdrant"}, []),
        ("from semantic_kernel.agents import AzureAIAgent", set(), ["azure-ai-agents>=1.2.0b3"]),
    ],
)
def test_a_connector_gets_its_extra(tmp_path, code, extras, additions):
    (python,) = prepare([Recipe("modern")], print)
    needs = needs_of([Script(tmp_path / "a.py", code.encode())], "1.36.0", site_packages_of(python))
    assert (needs.extras, needs.additions) == (extras, ["httpx", *additions])


@pytest.mark.long
def test_only_a_pin_that_conflicts_moves_in_whichever_file_it_is(app):
    app.write("requirements.txt", "-c pins.txt\nsemantic-kernel==0.5.1.dev0\nnumpy==1.26.4\n")
    app.write("pins.txt", "openai==1.12.0\nrich==13.0.0\n")
    app.write("Dockerfile", "FROM python:3.9-slim\n")
    commit(app.path)
    (leftover,) = app.port()["by_hand"]
    assert (leftover["file"], leftover["line"]) == ("Dockerfile", 1)
    assert app.read("requirements.txt").endswith("==1.36.0\nhttpx\nnumpy==1.26.4\n")
    assert "openai==1.12.0" not in app.read("pins.txt") and "rich==13.0.0" in app.read("pins.txt")


@pytest.mark.long
def test_packages_that_do_not_resolve_are_left_by_hand(app):
    app.write("own/pyproject.toml", '[project]\nname="own"\nversion="1"\ndependencies=["openai<1"]')
    app.write("requirements.txt", "semantic-kernel==0.5.1.dev0\n./own\n")
    (leftover,) = app.port(write=False)["by_hand"]
    assert leftover["file"] == "requirements.txt" and "openai" in leftover["advice"]


@pytest.mark.long
def test_a_lock_is_renewed_by_its_own_tool(app):
    (app.path / "requirements.txt").unlink()
    app.write(
        "pyproject.toml",
        """
        [project]
        name = "shop"
        version = "1"
        requires-python = ">=3.11,<3.13"
        dependencies = ["semantic-kernel==1.28.1"]
        """,
    )
    app.write(
        "uv.lock",
        """
        version = 1
        requires-python = ">=3.11"

        [[package]]
        name = "semantic-kernel"
        version = "1.28.1"
        source = { registry = "../none" }
        """,
    )
    commit(app.path)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = app.plandiff("port", "--write", env={"PATH": path})
    assert done.returncode == 0 and "uv.lock was renewed" in done.stdout, done.stdout
    assert 'name = "semantic-kernel"\nversion = "1.36.0"' in app.read("uv.lock")
