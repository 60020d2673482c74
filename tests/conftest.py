"""Fixtures that run cases on the real SDKs, through workers that all the tests share."""

import os
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from stand_in import model, module_service, service  # noqa: F401

from plandiff.cases.loading import load_suite
from plandiff.gate.main import Gate
from plandiff.gate.options import Options
from plandiff.runtime.pool import Choices, Pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def pool():
    with Pool(Choices(), print) as warm:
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
        """Run the real command. It imports both SDKs afresh, which takes seconds."""
        return subprocess.run(
            self.command(*arguments),
            cwd=self.path,
            env={**os.environ, "COLUMNS": "100", "GITHUB_ACTIONS": "", **(env or {})},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )


@pytest.fixture
def folder(tmp_path, pool):
    return Folder(tmp_path, pool)
