"""What no rewrite handles is marked, and what was wrong before, or is the app's own, is not."""

import pytest
from labels import commit, edit
from ports import rewritten

from plandiff.environments.api import api_of
from plandiff.environments.recipes import Recipe
from plandiff.environments.removed import advice_for
from plandiff.environments.requirements import SDK
from plandiff.environments.unpacked import unpack
from plandiff.porting.editor import TODO_PREFIX
from plandiff.porting.marks import add_marks, find_marks

# Each line that ends in `# !` has to be marked, and no other.
FILES = {
    "unknown.py": """
        import semantic_kernel as sk

        def use(session):
            return session["kernel"].create_new_context()  # !

        sk.Kernel().all_chat_services()  # !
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
    "stream.py": """
        import semantic_kernel as sk
        from semantic_kernel.contents.chat_message_content import ChatMessageContent

        async def main(kernel: sk.Kernel):
            async for piece in kernel.run_stream(kernel.func("P", "f")):
                print(piece[0], ChatMessageContent)
    """,
    "waived.py": """
        import semantic_kernel as sk

        sk.Kernel().all_chat_services()  # port: ok
    """,
    "handler.py": """
        import semantic_kernel as sk

        try:
            sk.Kernel().import_semantic_plugin_from_directory(".", "missing")
        except ValueError:
            pass
        try:
            sk.Kernel().get_prompt_execution_settings_from_service(object)  # !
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


def test_a_text_that_has_become_an_enum_gets_the_code_to_write(app):
    app.write("requirements.txt", "semantic-kernel==0.9.6b1\n")
    app.write(
        "main.py",
        """
        from semantic_kernel.connectors.memory.azure_cosmosdb import AzureCosmosDBMemoryStore

        AzureCosmosDBMemoryStore.create("c", "mongo-vcore", "d", "c", "i", 3, 1, similarity="COS")
        """,
    )
    commit(app.path)
    assert 'pass `CosmosDBSimilarityType("COS")`' in str(app.port()["by_hand"])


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


@pytest.mark.parametrize(
    "release",
    [
        "0.5.1.dev0",
        "0.9.6b1",
        *(
            pytest.param(each, marks=pytest.mark.sweep)
            for each in ("0.3.15.dev0", "0.4.7.dev0", "0.9.8b1", "1.3.0", "1.17.0", "1.28.1")
        ),
    ],
)
@pytest.mark.slow
def test_each_removed_class_and_method_of_the_kernel_has_a_rewrite_or_advice(release):
    old, modern = (api_of(unpack(SDK, each)) for each in (release, Recipe("modern").shipped_sdk))
    classes = [name for name in old.classes.keys() - modern.classes.keys() if old.members(name)]
    marked = [
        name
        for name in classes
        if TODO_PREFIX in rewritten(f"from semantic_kernel.old import {name}\n\n{name}\n", release)
    ]
    methods = old.members("Kernel").keys() - modern.members("Kernel").keys()
    public = [name for name in (*marked, *methods) if not name.startswith("_")]
    assert len(public) > 3
    assert [name for name in public if not advice_for(name)] == []
