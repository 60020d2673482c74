"""What the rewrites take for known: a constant, and the object at a captured call."""

import json
from pathlib import Path

import libcst as cst
import pytest
from labels import commit, edit

from plandiff.porting.sources import Source
from plandiff.porting.values import Values


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("use('a' 'b')", "ab"),
        ("use(f'{{a}}')", "{a}"),
        ("GOAL = 'a'\ndef main(): use(GOAL)", "a"),
        ("from settings import FIXED\nuse(FIXED)", "fixed"),
        ("use(f'{a}')", None),
        ("def main(goal='a'): use(goal)", None),
        ("@dataclass\nclass Job:\n  goal: str = 'a'\nuse(Job(*argv).goal)", None),
        ("class Job:\n  goal = 'a'\n  def run(self): use(self.goal)", None),
        ("goal = 'a'\nif argv: goal = argv[0]\nuse(goal)", None),
        ("goal = 'a'\ngoal += more\nuse(goal)", None),
        ("goal = 'a'\ndef set():\n  global goal\n  goal = 'b'\ndef main(): use(goal)", None),
        ("import settings\nsettings.FIXED = argv[0]\nuse(settings.FIXED)", None),
    ],
)
def test_a_constant_is_only_what_cannot_change(code, expected):
    main = Source(Path("/nowhere/main.py"), code.encode())
    values = Values([main, Source(Path("/nowhere/settings.py"), b"FIXED = 'fixed'")])
    (use,) = (call for call in values.calls_in[main] if call.func.deep_equals(cst.Name("use")))
    assert values.constant(use.args[0].value) == expected


HIDDEN = """
    import semantic_kernel as sk
    from semantic_kernel.core_plugins import TextPlugin

    made = getattr(sk, "Ker" + "nel")()
    plugin = made.import_plugin(TextPlugin(), "text")
    print(plugin.name)
"""


@pytest.mark.long
def test_a_capture_shows_what_a_call_is_made_on_until_the_file_changes(app):
    app.write("main.py", HIDDEN + "    import asyncio; asyncio.run(made.run(plugin['trim']))\n")
    commit(app.path)
    assert "made.add_plugin" not in str(app.port(write=False)["files"])
    captured = app.plandiff("capture", "--program", "main.py")
    assert captured.returncode == 0, captured.stderr
    assert json.loads(app.read("cases/main.calls.json"))["format"] == 1
    assert "made.add_plugin" in str(app.port(write=False)["files"])
    edit(app.path / "main.py", "print", "repr")
    assert "made.add_plugin" not in str(app.port(write=False)["files"])
