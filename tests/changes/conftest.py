"""A small app in a repository, whose working tree a test then changes."""

import json
import textwrap

import pytest
from labels import LABELS, commit


class App:
    def __init__(self, folder):
        self.folder = folder
        self.path = folder.path
        folder.write("labels.py", LABELS)

    def commit(self, files, case="program: main.py", settings=""):
        """Commit the files, and then change each line that has `# becomes: CODE` to that code."""
        for name, text in files.items():
            self.folder.write(name, version(text, changed=False))
        self.folder.write("cases/case.yaml", case)
        ref = f'ref = "{commit(self.path)}"'
        self.folder.write(
            "plandiff.toml", (settings or "[old]\n").replace("[old]", f"[old]\n{ref}")
        )
        for name, text in files.items():
            self.folder.write(name, version(text, changed=True))

    def run(self, *options, path="cases", **keywords):
        """Return how the command ended, with its JSON report as `report`."""
        report = self.path.with_name(f"{self.path.name}.json")
        done = self.folder.plandiff("run", path, "--json", report, *options, **keywords)
        done.report = json.loads(report.read_text("utf-8")) if report.exists() else None
        done.words = " ".join(done.stdout.split())
        return done


def version(text, *, changed):
    lines = []
    for line in textwrap.dedent(text).split("\n"):
        old, marker, new = line.partition("  # becomes:")
        indentation = old[: len(old) - len(old.lstrip())]
        if not (marker and changed):
            lines.append(old)
        elif new:
            lines.append(indentation + new.strip())
    return "\n".join(lines)


@pytest.fixture
def app(folder):
    return App(folder)
