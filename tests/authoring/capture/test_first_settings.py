"""Settings from what an app declares."""

import pytest

from plandiff.authoring.capture import first_settings
from plandiff.cases.settings import load_project
from plandiff.environments.pins import nearest_pin

POETRY = '[tool.poetry.dependencies]\npython = "^3.10"\nsemantic-kernel = "^0.4.3.dev0"\n'
LOCK = '[[package]]\nname = "semantic-kernel"\nversion = "0.4.5.dev0"'
FROZEN = "-e .\r\nSemantic_Kernel == 0.5.1  # ours\r\nopenai==1.9.0\r\nflask==3.0.0\r\n"


@pytest.mark.parametrize(
    ("files", "sdk", "old", "modern"),
    [
        (
            {"requirements.txt": FROZEN},
            "==0.5.1.dev0",
            "openai==1.9.0 flask==3.0.0",
            "flask==3.0.0",
        ),
        (
            {"pyproject.toml": POETRY + 'rich = "^13"'},
            "<0.5.dev0,>=0.4.3.dev0",
            "rich>=13,<14",
            "rich>=13,<14",
        ),
        ({"pyproject.toml": POETRY, "poetry.lock": LOCK}, "==0.4.5.dev0", "", ""),
        (
            {
                "requirements.txt": "ruff",
                "pyproject.toml": 'project.dependencies = ["semantic-kernel<1"]',
            },
            "<1",
            "",
            "",
        ),
        ({}, None, "", ""),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_they_are_found_and_read_back(tmp_path, monkeypatch, files, sdk, old, modern, encoding):
    monkeypatch.chdir(tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode(encoding))
    pin = nearest_pin(tmp_path / "app/main.py", tmp_path)
    project = first_settings.infer(tmp_path / "app/main.py", pin and pin.release)
    first_settings.write(project, project.old.sdk)
    assert load_project(tmp_path) == project
    packages = [" ".join(side.requirements) for side in (project.old, project.modern)]
    assert (pin and str(pin.allowed), *packages) == (sdk, old, modern)
