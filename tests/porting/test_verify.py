"""What no rewrite handles is marked, and what was wrong before, or is the app's own, is not."""

import pytest
from labels import commit, edit

from plandiff.porting.marks import add_marks, find_marks

# Each line that ends in `# !` has to be marked, and no other.
FILES = {
    "unknown.py": """
        import semantic_kernel as sk

        def use(session):
            return session["kernel"].create_new_context()  # !

        sk.Kernel().clear_all_services()  # !
        sk.memory.VolatileMemoryStore()  # !
    """,
    "own.py": """
        import semantic_kernel as sk

        class Job:
            result = 1
            def run_async(self): return self

        print(Job().run_async().result, sk.Kernel())
        sk.Kernel().never_existed()
        count: int = "wrong all along"
    """,
    "waived.py": """
        import semantic_kernel as sk

        sk.Kernel().clear_all_services()  # port: ok
    """,
    "handler.py": """
        import semantic_kernel as sk

        try:
            sk.Kernel().import_semantic_plugin_from_directory(".", "missing")
        except ValueError:  # !
            pass
    """,
}


def test_exactly_the_broken_lines_are_marked_once(app):
    for name, text in FILES.items():
        app.write(name, text)
    commit(app.path)
    marks = app.port()["by_hand"]
    for name in FILES:
        lines = app.read(name).split("\n")
        expected = [number for number, line in enumerate(lines) if line.endswith("# !")]
        assert [mark["line"] for mark in marks if mark["file"] == name] == expected, lines
    again = app.port()
    assert (again["files"], again["by_hand"]) == ([], marks)


@pytest.mark.long
def test_a_package_whose_pin_moves_is_checked_too(app):
    app.write("requirements.txt", "semantic-kernel==0.3.15.dev0\nopenai==0.28.1\n")
    app.write("main.py", "import semantic_kernel\nimport openai.error\n")
    commit(app.path)
    (mark,) = app.port()["by_hand"]
    assert (mark["file"], mark["line"]) == ("main.py", 2) and "openai.error" in mark["advice"]


@pytest.mark.parametrize(
    ("code", "line", "marked_line"),
    [
        ("x = f(\n  1,\n  2)\n", 3, 1),
        ('a = 1\nb = """\n{c}\n"""', 3, 2),
        ("a = 1\n@one\n@two(\n)\ndef f(\n  x): pass\n", 6, 2),
        ("a = 1\rb = 2\r", 2, 2),
        ("if a:\r\n\tb = 1 + \\\r\n 2\r\n", 3, 2),
    ],
)
def test_a_mark_goes_above_the_whole_statement(code, line, marked_line):
    marked = add_marks(code, [(line, "one\nline"), (line, "second")])
    lines = marked.splitlines(keepends=True)
    assert lines.pop(marked_line - 1).strip() == "# TODO(port): one\\nline"
    assert "".join(lines) == code
    assert [line for line, _ in find_marks(marked)] == [marked_line]
    assert add_marks(marked, [(line + 1, "again")]) == marked


CASE = "program: ../main.py\n"
HIDDEN_CHANGE = """
    from importlib.metadata import version
    import semantic_kernel

    print(version("semantic-kernel"))
"""


@pytest.mark.long
def test_written_code_is_run_and_a_difference_is_listed_at_its_line(app):
    app.write("main.py", HIDDEN_CHANGE)
    app.write("cases/main.yaml", CASE + "expect: {steps: 0}")
    commit(app.path)
    unrun = app.plandiff("port", "--write", "--no-run")
    assert unrun.returncode == 0 and "checked, but not run" in unrun.stdout
    failed = app.plandiff("port", "--write")
    assert failed.returncode == 1, failed.stdout
    assert "by hand  main.py:4: run" in failed.stdout and "nothing left" not in failed.stdout
    edit(app.path / "main.py", 'version("semantic-kernel")', '"0.5.1.dev0"')
    passed = app.plandiff("port", "--write")
    assert passed.returncode == 0 and "1 run of the cases passed" in passed.stdout
    app.write("cases/main.yaml", CASE + "expect: {")
    assert "could not be run" in app.plandiff("port", "--write").stdout
