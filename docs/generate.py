"""Writes the parts of the manual that come from the code. `make docs` runs it."""

from pathlib import Path

from plandiff.compare.causes import CAUSES
from plandiff.porting.destinations import agent_framework
from plandiff.porting.rewrites import REWRITES, pins, prompt_folders

MARK = "<!-- `make docs` writes all that follows. -->\n"


def sentence(text):
    return f"{text[0].upper()}{text[1:]}."


def causes():
    def table(heading, listed):
        rows = (f"| `{c.name}` | {sentence(c.meaning)} | {sentence(c.remedy)} |\n" for c in listed)
        head = "| cause | what happened | remedy |\n| --- | --- | --- |\n"
        return f"\n### {heading}\n\n{head}{''.join(rows)}"

    every = sorted(CAUSES.values(), key=lambda cause: cause.name)
    quirks = table("The old executor's quirks", (c for c in every if c.is_quirk))
    return quirks + table("Everything else", (c for c in every if not c.is_quirk))


def rewrites():
    return "".join(f"\n### {module.__doc__}" for module in (*REWRITES, prompt_folders, pins))


def framework_rewrites():
    return "".join(f"\n### {module.__doc__}" for module in agent_framework.REWRITES)


def pages():
    writers = {"results.md": causes, "porting.md": rewrites, "destinations.md": framework_rewrites}
    for name, write in writers.items():
        page = Path(__file__).with_name(name)
        yield page, page.read_text("utf-8").partition(MARK)[0] + MARK + write()


if __name__ == "__main__":
    for page, text in pages():
        page.write_text(text, "utf-8")
