"""This destination is Microsoft Agent Framework, which has no kernel.

So the port works out what each kernel holds (`kernels.py`), and writes that out where it is used.
The variable that held a kernel then holds its chat client. `objects.py` follows the SDK's objects
through the code, and each of `REWRITES` has `RULES`, and a docstring that is its entry in the
manual.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from plandiff.cases.paths import display_path
from plandiff.cases.project import SideSettings
from plandiff.environments.recipes import Recipe
from plandiff.environments.type_checker import Script
from plandiff.porting.app import App
from plandiff.porting.destinations.agent_framework import (
    agents,
    chats,
    clients,
    filters,
    functions,
    generated,
    leftovers,
    messages,
    options,
    prompts,
    tools,
)
from plandiff.porting.destinations.agent_framework.checks import LeftoverObjects
from plandiff.porting.destinations.agent_framework.kernels import kernels_of
from plandiff.porting.destinations.agent_framework.objects import Objects
from plandiff.porting.destinations.destination import Destination, Rules
from plandiff.porting.receivers import ReceiverKinds
from plandiff.porting.rewrites.pins import PinChanges
from plandiff.porting.sources import Source
from plandiff.porting.values import Values
from plandiff.porting.verify.main import Check

# `messages` adds to what the others make of a node, and `leftovers` marks what they have not taken.
REWRITES = messages, clients, options, tools, prompts, functions, filters, agents, chats, leftovers


class AgentFramework(Destination):
    """This destination rewrites an app on the modern SDK for Agent Framework."""

    has_rewrites = True

    @property
    def release(self) -> None:
        return None

    @property
    def recipe(self) -> Recipe:
        return Recipe("modern", SideSettings(sdk=self.name))

    def pins(self, scripts: Iterable[Script]) -> PinChanges:
        return PinChanges({}, additions=self.recipe.successor_pins[1:], recipe=self.recipe)

    def resolve(self, sources: Sequence[Source], receivers: ReceiverKinds) -> Values:
        return Objects([*map(generated.without_kernel, sources)], receivers)

    def rewrite(self, app: App, apply: Callable[[Rules], None]) -> None:
        """Apply the rules until they decide nothing new.

        What one place needs, such as a plugin's object, may change code that comes before it, or
        that is in another file.
        """
        decisions, count = kernels_of(app).decisions, -1
        while decisions.count() != count:
            count = decisions.count()
            apply([rule for rewrite in REWRITES for rule in rewrite.RULES])
        inlined = {
            file if file.suffix in (".yaml", ".yml") else file.parent for file in app.inlined_files
        }
        if inlined:
            paths = ", ".join(sorted(display_path(path).as_posix() for path in inlined))
            app.notes.append(f"these prompts are now functions, so their files can go: {paths}")

    def checks(self, release: str, scripts: Mapping[Path, Script]) -> list[Check]:
        return [LeftoverObjects(release, scripts)]


DESTINATION = AgentFramework
