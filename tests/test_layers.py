"""Imports point one way, and the SDK stays behind its boundary."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

import plandiff
from plandiff.worker.ownership import SUCCESSORS

SOURCE = Path(plandiff.__file__).parent
RELEASE = re.compile(r"(?<![\d.])[01]\.\d+\.\d+(?!\.\d)")

# Each may import only from the lines below its own.
HOST = """
    __main__
    cli
    porting probing
    gate
    report authoring
    changes
    checks replay runtime
    compare environments
    cases
    redaction
    plans
    chats
    trace files temporary git bodies cookies
    errors limits __init__ worker
"""
WORKER = """
    __main__
    process
    run capture
    notebooks
    sdk
    tracing
    channel
    wire eras ownership placeholders secrets starting startup support __init__
"""


@cache
def nodes_of(file):
    return list(ast.walk(ast.parse(file.read_bytes())))


def imports_of(file):
    """Each as the parts of its absolute name, wherever in the file it stands."""
    package = file.relative_to(SOURCE.parent).parts[:-1]
    for node in nodes_of(file):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)
        elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func).rpartition(".")[2]:
            names = (argument.value for argument in node.args if isinstance(argument, ast.Constant))
            yield from (name.split(".") for name in names if isinstance(name, str))


@pytest.mark.parametrize(("top", "layers"), [(SOURCE, HOST), (SOURCE / "worker", WORKER)])
def test_imports_point_down(top, layers):
    rank = {name: n for n, line in enumerate(layers.splitlines()) for name in line.split()}
    prefix = list(top.relative_to(SOURCE.parent).parts)
    upward = []
    for file in top.rglob("*.py"):
        own = file.relative_to(top).parts[0].removesuffix(".py")
        for parts in imports_of(file):
            if parts[: len(prefix)] == prefix and parts[len(prefix) :]:
                other = parts[len(prefix)].replace("__version__", "__init__")
                if other != own and rank[other] <= rank[own]:
                    upward.append(f"{file.relative_to(top)} imports {other}")
    assert upward == []


def test_the_worker_imports_nothing_from_the_host():
    for file in (SOURCE / "worker").rglob("*.py"):
        ours = [parts for parts in imports_of(file) if parts[0] == "plandiff"]
        assert all(parts[1] == "worker" for parts in ours), file
        # It runs under another name, so it cannot even import itself by ours.
        assert "from plandiff" not in file.read_text(), file


def test_only_the_adapters_import_the_sdk():
    importers = {
        file.parent
        for file in SOURCE.rglob("*.py")
        if any(parts[0] == "semantic_kernel" for parts in imports_of(file))
    }
    assert importers == {SOURCE / "worker/sdk"}


def test_only_the_eras_know_a_release_by_number():
    """A message may name one. Any other text with one in it is knowledge in the wrong place."""
    knowing = [SOURCE / name for name in ("worker/sdk", "plans", "environments", "__init__.py")]
    for file in SOURCE.rglob("*.py"):
        if not any(map(file.is_relative_to, knowing)):
            texts = [getattr(node, "value", "") for node in nodes_of(file)]
            named = [t for t in texts if isinstance(t, str) and RELEASE.search(t)]
            assert [text for text in named if " " not in text] == [], file


def test_verifying_a_port_shares_no_code_with_making_it():
    for file in (SOURCE / "porting/verify").glob("*.py"):
        porting = [parts for parts in imports_of(file) if parts[:2] == ["plandiff", "porting"]]
        assert all(parts[2] == "verify" for parts in porting), file


@pytest.mark.parametrize("package", SUCCESSORS.values())
def test_only_its_adapter_and_its_rewrites_name_a_successor(package):
    """A target of the same name runs a plan's flow, and is another thing."""
    own = [f"worker/sdk/successor_{package}.py", f"porting/destinations/{package}", "plans/targets"]
    name = re.compile(package.replace("_", "[-_ ]"), re.IGNORECASE)
    naming = [file for file in SOURCE.rglob("*.py") if name.search(file.read_text("utf-8"))]
    assert [f for f in naming if not any(f.is_relative_to(SOURCE / each) for each in own)] == []
