"""Fixtures that run cases on the real SDKs, through workers that all the tests share."""

import os
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import in_process
import pytest
from hypothesis import settings
from stand_in import model, module_service, service  # noqa: F401
from venvs import web_settings  # noqa: F401

from plandiff.cases.loading import load_suite
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.runtime.pool import EnvironmentOptions, Pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

TERMINAL = {"COLUMNS": "100", "GITHUB_ACTIONS": ""}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that need an SDK or a browser as slow, and group those with like workers."""
    for item in items:
        is_set_apart = item.get_closest_marker("long") or item.get_closest_marker("sweep")
        if is_set_apart or {"pool", "browser"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group(group_of(item)))


def group_of(item):
    """Name the tests that go to one process together, so that they share its workers."""
    if "web_settings" in item.fixturenames or "notebook" in item.nodeid.lower():
        return "servers-and-notebooks"
    if "release" in item.fixturenames:
        return "early-releases"
    return item.path.relative_to(item.config.rootpath).as_posix()


@pytest.fixture(scope="session", autouse=True)
def shared_workers(tmp_path_factory):
    """Have every pool in this process borrow its workers, so that each SDK is imported once."""
    workers = in_process.SharedWorkers(tmp_path_factory.mktemp("workers"))
    with closing(workers), pytest.MonkeyPatch.context() as patch:
        patch.setattr("plandiff.runtime.pool.start_worker", workers.lend)
        yield


@pytest.fixture(scope="session")
def pool():
    with Pool(EnvironmentOptions(), print) as warm:
        yield warm


class Folder:
    """A user's project: write files into it, then check its cases or run the real command."""

    def __init__(self, path: Path, pool: Pool):
        self.path = path
        self.pool = pool

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return file

    def plugin(self, body, name="plugin.py", header=""):
        """Write a class `P`. Each `def` at the left edge of `body` becomes a kernel function."""
        lines = []
        for line in textwrap.dedent(body).strip().splitlines():
            lines += ["@kernel_function"] * line.startswith(("def ", "async def ")) + [line]
        imports = "from semantic_kernel.functions import kernel_function"
        methods = textwrap.indent("\n".join(lines), "    ")
        return self.write(name, f"{textwrap.dedent(header)}\n{imports}\n\nclass P:\n{methods}\n")

    def results(self, case=None, **options):
        """The results of `case.yaml`, which is written first if its text is given."""
        file = self.write("case.yaml", case) if case else self.path / "case.yaml"
        return self.check(file, **options)

    def check(self, path, **options):
        """The results of the cases in a file or a folder of the project."""
        selection = [(c, run) for c in load_suite([self.path / path]).cases for run in c.runs]
        with closing(Gate(self.pool, Options(**options))) as gate:
            return list(gate.check(selection))

    def result(self, case=None, **options):
        (only,) = self.results(case, **options)
        return only

    def command(self, *arguments):
        return [sys.executable, "-m", "plandiff", *map(str, arguments)]

    def plandiff(self, *arguments, env=None, stdin=""):
        """Run a command in this process."""
        return in_process.run([*map(str, arguments)], self.path, TERMINAL | (env or {}), stdin)

    def spawn(self, *arguments, env=None, stdin=""):
        """Run a command in a process of its own, which imports both SDKs afresh."""
        return subprocess.run(
            self.command(*arguments),
            cwd=self.path,
            env=os.environ | TERMINAL | (env or {}),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )


@pytest.fixture
def folder(tmp_path, pool):
    return Folder(tmp_path, pool)
