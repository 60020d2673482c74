"""The rewrites of Python, one to a file. Each file's docstring is its entry in the manual.

The first rule that answers for a node has rewritten it.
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
    by_kind = defaultdict(list)
    for rewrite in REWRITES:
        for kind, rule in rewrite.RULES:
            by_kind[kind].append(rule)
    return by_kind
