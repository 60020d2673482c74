"""Each rewrite has a text file of examples: `==== release title`, the old code, `----`, the new."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ports import rewritten

from plandiff.porting.editor import TODO_PREFIX
from plandiff.porting.rewrites import REWRITES

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
EXAMPLES = {
    f"{file.stem}: {title}": parts
    for file in sorted(HERE.glob("*.txt"))
    for release, title, *texts in re.findall(
        r"(?ms)^==== (\S+) (.*?)\n(.*?)^----\n(.*?)(?=^====|\Z)", file.read_text("utf-8")
    )
    for parts in [(release, *texts)]
}


def test_every_rewrite_has_examples():
    names = {rewrite.__name__.rpartition(".")[2] for rewrite in REWRITES}
    assert names == {title.partition(":")[0] for title in EXAMPLES}


@pytest.mark.parametrize("title", EXAMPLES)
def test_before_and_after(title):
    release, before, after = EXAMPLES[title]
    assert rewritten(before, release) == after
    assert rewritten(after, release) == after


def test_no_result_has_an_unused_import_or_an_unknown_name(tmp_path):
    for number, (_, _, after) in enumerate(EXAMPLES.values()):
        if TODO_PREFIX not in after:
            (tmp_path / f"{number}.py").write_text(after, "utf-8")
    command = sys.executable, "-m", "ruff", "check", "--isolated", "--select=F401,F811,F821"
    done = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@settings(max_examples=60)
@given(
    title=st.sampled_from(sorted(EXAMPLES)),
    newline=st.sampled_from(["\n", "\r\n"]),
    indent=st.sampled_from(["    ", "  ", "\t"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "latin-1"]),
)
def test_how_a_file_was_saved_is_kept_and_changes_nothing_else(title, newline, indent, encoding):
    release, before, after = EXAMPLES[title]
    head = "# coding: latin-1\n" * (encoding == "latin-1") + "# café\n"
    saved = re.sub("(?m)^(?:    )+", lambda m: indent * (len(m[0]) // 4), head + before)
    made = rewritten(saved.replace("\n", newline).encode(encoding), release)
    assert made.startswith(head.replace("\n", newline).encode(encoding))
    assert set(re.findall(rb"\r?\n", made)) == {newline.encode()}
    assert ast.dump(ast.parse(made)) == ast.dump(ast.parse(after))
