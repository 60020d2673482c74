"""Group the settings of a model request in the way that they are compared and accepted."""

from collections.abc import Iterator
from typing import Any

Settings = dict[str, Any]

TOOL_KEYS = ("tools", "functions")
# These settings say how and where the model is asked, and not what it is asked.
TRANSPORT_KEYS = ("stream", "stream_options", "api-version")

_API_DEFAULTS = {
    "n": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "logit_bias": {},
    "stop": None,
    "stream": False,
}


def tools_of(settings: Settings) -> dict[str, Settings]:
    """Return the tools that a request's settings offer, by name, or by type if they have none."""
    offered = [*(settings.get("tools") or ()), *(settings.get("functions") or ())]
    tools = [tool.get("function", tool) for tool in offered if isinstance(tool, dict)]
    return {str(tool.get("name") or tool.get("type")): tool for tool in tools}


def split_by_cause(old: Settings, modern: Settings) -> Iterator[tuple[Settings, Settings]]:
    """Split two sides' settings into groups with separate causes, and yield (old, modern) for each.

    The groups are the general settings, `TOOL_KEYS` and `TRANSPORT_KEYS`, and an empty group is
    skipped. A setting is left out if each side either omits it or gives it the API's default.
    """
    at_default = {
        name
        for name, default in _API_DEFAULTS.items()
        if old.get(name, default) == default == modern.get(name, default)
    }
    names = {*old, *modern} - at_default
    for group in (
        names - {*TOOL_KEYS, *TRANSPORT_KEYS},
        names & {*TOOL_KEYS},
        names & {*TRANSPORT_KEYS},
    ):
        if group:
            yield (
                {name: value for name, value in old.items() if name in group},
                {name: value for name, value in modern.items() if name in group},
            )
