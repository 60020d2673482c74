"""Writes the tables of docs/causes.md from the catalogue. `make docs` runs it."""

from pathlib import Path

from plandiff.compare.causes import CAUSES

PAGE = Path(__file__).with_suffix(".md")
MARK = "<!-- `make docs` writes all that follows. -->\n"


def sentence(text):
    return f"{text[0].upper()}{text[1:]}."


def table(heading, causes):
    rows = (f"| `{c.name}` | {sentence(c.meaning)} | {sentence(c.remedy)} |\n" for c in causes)
    head = "| cause | what happened | remedy |\n| --- | --- | --- |\n"
    return f"\n## {heading}\n\n{head}{''.join(rows)}"


def page():
    causes = sorted(CAUSES.values(), key=lambda cause: cause.name)
    return (
        PAGE.read_text("utf-8").partition(MARK)[0]
        + MARK
        + table("The old executor's quirks", (c for c in causes if c.is_quirk))
        + table("Everything else", (c for c in causes if not c.is_quirk))
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
