"""plandiff as users install it: outside the checkout, in awkward places."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from labels import commit
from uv import find_uv_bin

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A wheel, and a git URL, both of the files as they are now."""
    repository = tmp_path_factory.mktemp("repository")
    for name in ("src", "envs"):
        shutil.copytree(
            ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        call(*git, *arguments)
    call(UV, "build", "--wheel", repository)
    return {"wheel": next(repository.glob("dist/*.whl")), "git": f"git+{repository.as_uri()}"}


def with_pip(source, place):
    venv.create(place, symlinks=True)
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        place / "bin/python",
        "install",
        "--no-compile",
        source,
    )


def with_uv_tool(source, place):
    tools = {"UV_TOOL_DIR": str(place / "tools"), "UV_TOOL_BIN_DIR": str(place / "bin")}
    call(UV, "tool", "install", "--python", sys.executable, source, env=os.environ | tools)


@pytest.mark.parametrize(
    ("source", "install"),
    [
        ("wheel", with_uv_tool),
        pytest.param("wheel", with_pip, marks=pytest.mark.sweep),
        pytest.param("git", with_uv_tool, marks=pytest.mark.sweep),
    ],
)
@pytest.mark.long
def test_it_runs_read_only_cases_from_anywhere(sources, source, install, tmp_path):
    place, cases = tmp_path / "我的 tools", tmp_path / "订单 cases"
    install(sources[source], place)
    shutil.copytree(ROOT / "cases", cases)
    before = sorted(cases.rglob("*"))
    call("chmod", "-R", "a-w", cases)
    try:
        report = tmp_path / "report.html"
        printed = call(
            place / "bin/plandiff", "run", cases, "-k", "as planned", "--html", report, cwd="/"
        )
    finally:
        call("chmod", "-R", "u+w", cases)
    assert "订单 cases/label.yaml > as planned" in printed
    assert "as planned" in report.read_text(encoding="utf-8")
    # Root can write anywhere, so look as well.
    assert sorted(cases.rglob("*")) == before


@pytest.mark.sweep
def test_the_wheel_captures_ports_and_gates_the_example(sources, tmp_path):
    with_uv_tool(sources["wheel"], tmp_path)
    gifts = shutil.copytree(ROOT / "examples/gifts", tmp_path / "gifts")
    commit(gifts)
    plandiff, pretend = tmp_path / "bin/plandiff", (sys.executable, ROOT / "examples/pretend.py")
    call(*pretend, plandiff, "capture", "--program", "main.py", "baking", cwd=gifts)
    call(plandiff, "port", "--write", cwd=gifts)
    assert "1 run: 1 same" in call(plandiff, "run", "cases", "--strict", cwd=gifts)
