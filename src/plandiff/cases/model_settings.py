"""Group the settings of a model request in the way that they are compared and accepted."""

import re
from collections.abc import Iterator
from typing import Any

Settings = dict[str, Any]

TOOL_KEYS = ("tools", "functions")
# These settings say how and where the model is asked, and not what it is asked.
TRANSPORT_KEYS = ("stream", "stream_options", "api-version")

# `port` moves an app to this version of Azure's API if its own has no tools.
AZURE_VERSION_WITH_TOOLS = "2024-10-21"
# Azure's versions from before this date know none of `_NEWER_AZURE_SETTINGS`.
_FIRST_AZURE_DATE_WITH_TOOLS = "2023-07-01"
_NEWER_AZURE_SETTINGS = ("tools", "stream_options")

_API_DEFAULTS = {
    "n": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "logit_bias": {},
    "stop": None,
    "stream": False,
    "tool_choice": "auto",
}


def tools_of(settings: Settings) -> dict[str, Settings]:
    """Return the tools that a request's settings offer, by name, or by type if they have none."""
    offered = [*(settings.get("tools") or ()), *(settings.get("functions") or ())]
    tools = [tool.get("function", tool) for tool in offered if isinstance(tool, dict)]
    return {str(tool.get("name") or tool.get("type")): tool for tool in tools}


def lacks_tools(azure_version: object) -> bool:
    """Check whether a version of Azure's API is from before tools and the options of a stream."""
    date = re.match(r"\d{4}-\d\d-\d\d", str(azure_version))
    return date is not None and date[0] < _FIRST_AZURE_DATE_WITH_TOOLS


def unknown_to_azure(settings: Settings) -> list[str]:
    """Return the settings of a request that the version of Azure's API which it names lacks."""
    if not lacks_tools(settings.get("api-version")):
        return []
    return [name for name in _NEWER_AZURE_SETTINGS if settings.get(name)]


def split_by_cause(old: Settings, modern: Settings) -> Iterator[tuple[Settings, Settings]]:
    """Split two sides' settings into groups with separate causes, and yield (old, modern) for each.

    The groups are the general settings, `TOOL_KEYS` and `TRANSPORT_KEYS`, and an empty group is
    skipped. A setting is left out if each side either omits it or gives it the API's default. So
    is the one move of Azure's version that an app needs for tools and streams.
    """
    at_default = {
        name
        for name, default in _API_DEFAULTS.items()
        if old.get(name, default) == default == modern.get(name, default)
    }
    names = {*old, *modern} - at_default
    is_upgraded = modern.get("api-version") == AZURE_VERSION_WITH_TOOLS
    if is_upgraded and lacks_tools(old.get("api-version")):
        names.remove("api-version")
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
