"""Install every published SDK release and run the label case on it. Exits 1 if any fails.

Usage: releases.py [RELEASE | FIRST..LAST]..., where either end of a range may be left out.
"""

import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

from packaging.version import Version

from plandiff.cases.project import SideSettings
from plandiff.environments import building, cache, releases
from plandiff.environments.installer import Installer, open_installer
from plandiff.environments.recipes import Recipe
from plandiff.environments.requirements import published_as
from plandiff.environments.resolution import resolve
from plandiff.errors import PlandiffError

TYPED_PLUGIN = Path(__file__).parents[1] / "cases/plugins/text.py"
CONTEXT_PLUGIN = """
from semantic_kernel import {context}
from semantic_kernel.{module} import {decorator}, {decorator}_context_parameter

class Text:
    @{decorator}(description="Write the text in capitals.")
    def upper(self, input: str) -> str:
        return input.upper()

    @{decorator}(description="Put a prefix before the text.")
    @{decorator}_context_parameter(name="prefix", description="The prefix.")
    def tag(self, context: {context}) -> str:
        return context["prefix"] + context["input"]
"""
FLOW = """
async def run(kernel, arguments):
    upper = await kernel.invoke(plugin_name="Text", function_name="upper", input=arguments["input"])
    return await kernel.invoke(
        plugin_name="Text", function_name="tag", input=str(upper), prefix="id:"
    )
"""
PLAN = """plan: '<plan><function.Text{0}upper/><function.Text{0}tag prefix="id:"/></plan>'"""
CASE = """
plugins: {Text: {old: "old.py:Text", modern: "modern.py:Text"}}
arguments: {input: abc}
expect: {result: "id:ABC"}
"""


def chosen(words: list[str]) -> list[Version]:
    published, found = releases.published(), []
    for word in words or [".."]:
        first, last = word.split("..") if ".." in word else (word, word)
        low = Version(published_as(first)) if first else published[0]
        high = Version(published_as(last)) if last else published[-1]
        found += [sdk for sdk in published if low <= sdk <= high] or sys.exit(f"no release {word}")
    return found


def plugin_for(sdk: Version) -> str:
    if sdk.release >= (0, 9):
        return TYPED_PLUGIN.read_text(encoding="utf-8")
    renamed = sdk.release >= (0, 4, 7)
    return CONTEXT_PLUGIN.format(
        context="KernelContext" if renamed else "SKContext",
        module="plugin_definition" if sdk.release >= (0, 4, 6) else "skill_definition",
        decorator="kernel_function" if renamed else "sk_function",
    )


def problem_with(sdk: Version, sides: list[str], venv: Path, installer: Installer) -> str:
    recipe = Recipe("old", SideSettings(str(sdk)))
    try:
        building.install_and_check(
            recipe, resolve(recipe, cache.python_in(venv), installer), venv, installer
        )
    except PlandiffError as error:
        return str(error)
    if sdk in releases.WITH_PLANNER:
        work = PLAN.format("." if sdk.release < (0, 9, 3) else "-")
    else:
        work = 'flow: {old: "flow.py:run", modern: "flow.py:run"}'
    installer.write("old.py", plugin_for(sdk))
    installer.write("modern.py", TYPED_PLUGIN.read_text(encoding="utf-8"))
    installer.write("flow.py", FLOW)
    installer.write("plandiff.toml", *(f"{side}.interpreter = '{venv}'" for side in sides))
    command = [sys.executable, "-m", "plandiff", "run", installer.write("label.yaml", work, CASE)]
    done = subprocess.run(command, capture_output=True, text=True)
    return (done.stdout + done.stderr or "no output") if done.returncode else ""


def main() -> int:
    wanted, failed = chosen(sys.argv[1:]), 0
    with open_installer(threading.Event(), lambda message: None) as installer:
        # One venv is synced to each release in turn, which rewrites only the packages that differ.
        venv = installer.folder / "venv"
        building.create_venv(Recipe("old"), venv, installer)
        for sdk in wanted:
            started = time.monotonic()
            sides = [side for side in releases.FIRST if sdk in releases.supported(side)]
            problem = problem_with(sdk, sides, venv, installer)
            failed += bool(problem)
            work = "plan" if sdk in releases.WITH_PLANNER else "flow"
            row = f"{sdk!s:<13}{work}  {' and '.join(sides):<16}{'FAILED' if problem else 'ok':<7}"
            print(f"{row}{time.monotonic() - started:4.0f} s", flush=True)
            print(textwrap.indent(problem and f"{problem}\n", "    "), end="", flush=True)
    print(f"{len(wanted) - failed} of {len(wanted)} releases work")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
