"""This package holds the rewrites, one to a file. A rewrite's docstring is its entry in the manual.

Each rewrite of Python lists `RULES`: pairs of a type of node and a function, which `editor.Rule`
describes. The first rule that answers for a node rewrites it, so the order of the rules matters.

The rewrite for a removed method belongs in the file for the method's topic:

- `services.py` for adding a model's service, `completions.py` for asking one directly, and
  `plugin_loading.py` for loading or finding plugins
- `prompts.py` for making a prompt in code, `planners.py` for planners, `agents.py` for agents, and
  `memory.py` for memory
- `variables.py` for a method of a context, and `results.py` for a method of a call's result
- `calls.py` only for running a function, as `run_async` and `invoke` do

`names.py` comes last, and marks any removed name that no other rewrite has handled, with the advice
in `environments/removed.py`. A method that fits none of the topics gets a new file, listed in
`REWRITES` before `names`.
"""

from plandiff.porting.editor import Rule
from plandiff.porting.rewrites import (
    agents,
    azure_agents,
    calls,
    chat_templates,
    completions,
    dotenv_helpers,
    failures,
    file_plugin,
    memory,
    names,
    planners,
    plans_by_hand,
    plugin_functions,
    plugin_loading,
    prompt_arguments,
    prompts,
    results,
    services,
    settings,
    signatures,
    tool_settings,
    variables,
    waiting,
)

# The first five add to what the others make of a node, so they have to be asked first.
REWRITES = (
    *(prompt_arguments, waiting, failures, completions, tool_settings),
    *(services, dotenv_helpers, plugin_loading, plugin_functions, chat_templates, prompts),
    *(settings, agents, azure_agents, calls, plans_by_hand, planners, variables, results, memory),
    *(file_plugin, signatures, names),
)


def rules() -> list[tuple[type, Rule]]:
    """Return the rules of all rewrites, each with its type of node, in the order to try them in."""
    return [rule for rewrite in REWRITES for rule in rewrite.RULES]
