"""Which sources a plugin's name may stand for. More than one is left for the user to settle."""

import re
from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from plandiff.authoring.init.inventory import Inventory
from plandiff.authoring.init.sources import CORE_MEMORY, CORE_PLUGINS, Registration, Source


def candidates(plugin: str, functions: Set[str], inventory: Inventory) -> list[Source]:
    """The sources with the strongest evidence: the project's own call, the name, the functions."""
    sources = inventory.sources
    if calls := [call for call in inventory.registrations if call.plugin == plugin]:
        # If the project adds something that is not in the inventory, no lookalike will do.
        found = list(dict.fromkeys(s for call in calls for s in _added_by(call, sources)))
    else:
        found = [s for s in sources if _stem(s.name) == _stem(plugin) and functions & s.functions]
        # Functions such as `save` and `search` are too common to point to the SDK's plugins.
        found = found or [s for s in sources if functions <= s.functions and s not in CORE_PLUGINS]
    if len(found) == 1 and found[0].is_early:
        # The project may have its port beside it.
        found += [s for s in sources if not s.is_early and _is_port(s, found[0])]
    return [source for source in found if functions <= source.functions] or found


def _is_port(source: Source, of: Source) -> bool:
    is_own_class = source.class_name and source not in CORE_PLUGINS
    return bool(
        is_own_class and _stem(source.name) == _stem(of.name) and source.functions & of.functions
    )


def _added_by(call: Registration, sources: list[Source]) -> list[Source]:
    named = [source for source in sources if source.name == call.source]
    if not call.module:
        return [source for source in named if source.location == call.file] or named
    if call.module.partition(".")[0] == "semantic_kernel":
        core = [source for source in CORE_PLUGINS if _stem(source.name) == _stem(call.source)]
        if core and core[0].name != call.source and core[0] != CORE_MEMORY:
            core.append(
                replace(core[0], location=call.module, class_name=call.source, is_early=True)
            )
        return core
    module = f"/{call.module.replace('.', '/')}/"
    return [
        source
        for source in named
        if isinstance(source.location, Path)
        and module in f"{source.location.with_suffix('').as_posix()}/"
    ]


def _stem(name: str) -> str:
    return re.sub(r"(?<=.)(plugin|skill)s?$", "", name.lower().replace("_", ""))
