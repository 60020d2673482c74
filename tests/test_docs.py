"""The manual keeps up with the product."""

import re
from pathlib import Path

from plandiff.compare.causes import CAUSES

ROOT = Path(__file__).parents[1]


def test_every_cause_is_documented():
    listed = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/causes.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(CAUSES)


def test_every_page_is_listed_and_every_link_leads_somewhere():
    pages = sorted(ROOT.glob("docs/*.md"))
    readme = ROOT / "README.md"
    assert [page.name for page in pages if f"docs/{page.name}" not in readme.read_text()] == []
    for page in [readme, *pages]:
        for link in re.findall(r"\]\(([\w./-]+\.md)", page.read_text()):
            assert (page.parent / link).is_file(), f"{page.name} links to {link}"
