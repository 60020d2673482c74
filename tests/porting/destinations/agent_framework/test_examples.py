"""Each rewrite has a text file of examples: `==== title`, code on the SDK, `----`, the new."""

import re
from pathlib import Path

import pytest
from ports import carried_over

from plandiff.porting.destinations.agent_framework import REWRITES

pytestmark = pytest.mark.slow

EXAMPLES = {
    f"{file.stem}: {title}": texts
    for file in sorted(Path(__file__).parent.glob("*.txt"))
    for title, *texts in re.findall(
        r"(?ms)^==== (.*?)\n(.*?)^----\n(.*?)(?=^====|\Z)", file.read_text("utf-8")
    )
}


def test_every_rewrite_has_examples():
    names = {rewrite.__name__.rpartition(".")[2] for rewrite in REWRITES}
    assert names == {title.partition(":")[0] for title in EXAMPLES}


@pytest.mark.parametrize("title", EXAMPLES)
def test_before_and_after(title):
    before, after = EXAMPLES[title]
    assert carried_over(before) == after
