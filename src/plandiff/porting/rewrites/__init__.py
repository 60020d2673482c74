"""This package holds the rewrites, one to a file. A rewrite's docstring is its entry in the manual.

Each rewrite of Python lists `RULES`: pairs of a type of node and a function, which `editor.Rule`
describes. The first rule that answers for a node rewrites it, so the order of the rules matters.
"""

from collections import defaultdict

from plandiff.porting.editor import Rule
from plandiff.porting.rewrites import (
    calls,
    dotenv_helpers,
    memory,
    names,
    planners,
    plugin_functions,
    plugin_loading,
    prompts,
    results,
    services,
    settings,
    variables,
)

REWRITES = (
    *(services, dotenv_helpers, plugin_loading, plugin_functions, prompts, settings),
    *(planners, calls, variables, results, memory, names),
)


def rules() -> dict[type, list[Rule]]:
    """Return the rules of all rewrites by the type of node, in the order to try them in."""
    by_node_type = defaultdict(list)
    for rewrite in REWRITES:
        for node_type, rule in rewrite.RULES:
            by_node_type[node_type].append(rule)
    return by_node_type
