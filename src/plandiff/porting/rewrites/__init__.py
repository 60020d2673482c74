"""This package holds the rewrites, one to a file. A rewrite's docstring is its entry in the manual.

Each rewrite of Python lists `RULES`: pairs of a type of node and a function, which `editor.Rule`
describes. The first rule that answers for a node rewrites it, so the order of the rules matters.

The rewrite for a removed method belongs in the file for the method's topic:

- `services.py` for adding a model's service, and `plugin_loading.py` for loading or finding plugins
- `prompts.py` for making a prompt in code, `planners.py` for planners and plans, and `memory.py`
  for memory
- `variables.py` for a method of a context, and `results.py` for a method of a call's result
- `calls.py` only for running a function, as `run_async` and `invoke` do

`names.py` comes last, and marks with a TODO comment any removed method of a kernel that no other
rewrite has handled. A method that fits none of the topics gets a new file, listed in `REWRITES`
before `names`.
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
