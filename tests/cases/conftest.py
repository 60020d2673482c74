from pathlib import Path

import pytest

from plandiff.cases.loading import load_case, load_suite
from plandiff.errors import MistakesError


class Folder:
    """The working folder of one test."""

    plan = "plan: <plan><function.Text-upper/><function.Text-tag prefix='id:'/></plan>\n"

    def __init__(self, path):
        self.path = path

    def write(self, name, content=""):
        file = Path(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def runs(self, text, name="case.yaml"):
        """The runs of a case that has a plan on line 1 and then `text`."""
        return load_case(self.write(name, self.plan + text)).runs

    def mistakes(self):
        with pytest.raises(MistakesError) as caught:
            load_suite([Path()])
        return caught.value.mistakes


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path.resolve())
