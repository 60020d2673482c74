"""The changed lines of a text, what kept the runs from them, and the join of several shards."""

import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plandiff.changes.hints import find_obstacle
from plandiff.changes.joining import join
from plandiff.changes.sources import ChangedSource, changed_sources, kind_of
from plandiff.changes.statements import statements_of_cell, statements_of_file
from plandiff.compare.differences import CodeLines
from plandiff.compare.result import Coverage, UnseenCode


def source(diff):
    """Each line of `diff` starts with a space, or with - or + if only one version has it."""
    lines = textwrap.dedent(diff).strip("\n").split("\n")
    old, new = ("".join(f"{line[1:]}\n" for line in lines if line[0] != sign) for sign in "+-")
    return ChangedSource(Path("a.py"), "python", old, new)


def test_only_lines_of_code_count():
    changed = source(
        '''
        +"""A docstring."""
        +# A comment
        +
         call(
        -    1,
        +    2,
         )
        +def f(): ...
        +if TYPE_CHECKING:
        +    import a
        '''
    )
    assert (changed.changed_lines, changed.removal_lines) == ([5], [])


@pytest.mark.parametrize(
    ("diff", "lines"),
    [
        (" if a:\n     b()\n-    c()\n d()", [2]),
        (" if a:\n-    c()\n     b()\n d()", [2]),
        (" if a:\n     b(\n-        1,\n     )\n d()", [2]),
        (" if a:\n     b()\n-    # A comment\n d()", []),
        (" if a:\n-    b()\n+    c()\n d()", []),
        (" def f():\n     a()\n-    b()\n def g():\n     c()", [2]),
    ],
)
def test_a_removal_is_tried_by_a_line_of_its_own_block(diff, lines):
    assert source(diff + "\n-").removal_lines == lines


@pytest.mark.parametrize(
    ("code", "ran", "line", "hint"),
    [
        ("a()", [], 1, "no run loaded"),
        ("a()\nb()", [1], 2, "got past line 1"),
        ("def f():\n 'Doc'\n if a:\n  b()", [1], 4, "no run called `f`"),
        ("def f():\n 'Doc'\n if a:\n  b()", [1, 3], 4, "line 3 was never true"),
        ("for a in b:\n c()", [1], 2, "never went round"),
        ("try:\n a()\nexcept B:\n c()", [1, 2], 3, "line 3 catches"),
        ("try:\n a()\nexcept B:\n c()", [1, 2], 4, "line 3 catches"),
        ("match a:\n case 1:\n  b()", [1, 2], 3, "case on line 2"),
        ("@router.delete('/a/{b}')\nasync def f():\n c()", [1, 2], 3, "DELETE /a/{b}"),
        ("@app.route('/a')\ndef f():\n c()", [1, 2], 3, "GET /a"),
        ("@kernel_function(name='g')\ndef f():\n c()", [1, 2], 3, "kernel function `g`"),
    ],
)
def test_the_hint_names_the_outermost_obstacle(code, ran, line, hint):
    assert hint in find_obstacle(statements_of_file(code), line, set(ran), ()).hint


def test_a_cell_may_wait_use_magics_or_be_in_another_language():
    assert statements_of_cell("%pip list\nx = !ls\nasync with a:\n    await b").counted == {
        1,
        2,
        3,
        4,
    }
    shell = statements_of_cell("%%bash\nls\nfor a; do")
    assert (shell.counted, shell.start_of(3)) == ({1}, 1)


@pytest.mark.parametrize("content", [b"def (:", "x = 1".encode("utf-16"), b"x = '\xe9'"])
def test_a_file_that_is_not_python_has_no_statements_and_still_counts(tmp_path, content):
    (tmp_path / "a.py").write_bytes(content)
    (changed,) = changed_sources(tmp_path / "a.py", "python", None)
    assert (changed.statements, changed.changed_lines) == (None, [1])


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a/skprompt.txt", "", "prompt"),
        ("prompts/a.md", "", "prompt"),
        ("a.yaml", "\ufefftemplate: hi", "prompt"),
        ("a.yaml", "spec:\n  template: hi", None),
        ("config.json", "{}", None),
        ("README.md", "", None),
    ],
)
def test_prompt_files_are_told_from_others(tmp_path, name, text, kind):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text, "utf-8")
    assert kind_of(tmp_path / name) == kind


LINES = st.sets(st.integers(1, 12))


@given(LINES, LINES, st.lists(LINES, min_size=1, max_size=4))
def test_a_join_lists_exactly_what_no_shard_reached(changed, removals, reached_by_shard):
    def shard(reached):
        missed = sorted((changed | removals) - reached)
        unseen = [UnseenCode(file="a.py", lines=missed, detail="")] if missed else []
        files = [CodeLines(file="a.py", lines=sorted(changed))]
        return Coverage(changed=len(changed), ran=len(changed & reached), files=files), unseen

    assert join([*map(shard, reached_by_shard)]) == shard(set().union(*reached_by_shard))
