"""Group the settings of a model request in the way that they are compared and accepted."""

import re
from collections.abc import Iterator
from typing import Any

from plandiff.chats import STORED
from plandiff.trace import Request

Settings = dict[str, Any]

TOOL_KEYS = ("tools", "functions")
# These settings say how and where the model is asked, and not what it is asked.
TRANSPORT_KEYS = ("stream", "stream_options", "api-version")

# `port` moves an app to this version of Azure's API if its own has no tools.
AZURE_VERSION_WITH_TOOLS = "2024-10-21"
# Azure's versions from before this date know none of `_NEWER_AZURE_SETTINGS`.
_FIRST_AZURE_DATE_WITH_TOOLS = "2023-07-01"
_NEWER_AZURE_SETTINGS = ("tools", "stream_options")
# A successor sends a limit on tokens as `max_completion_tokens`, which Azure has had since then.
_FIRST_AZURE_DATE_FOR_SUCCESSORS = "2024-09-01"

_API_DEFAULTS = {
    "n": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "logit_bias": {},
    "stop": None,
    "stream": False,
    "tool_choice": "auto",
    "parallel_tool_calls": True,
}


def tools_of(settings: Settings) -> dict[str, Settings]:
    """Return the tools that a request's settings offer, by name, or by type if they have none."""
    offered = [*(settings.get("tools") or ()), *(settings.get("functions") or ())]
    tools = [tool.get("function", tool) for tool in offered if isinstance(tool, dict)]
    return {str(tool.get("name") or tool.get("type")): tool for tool in tools}


def lacks_tools(azure_version: object) -> bool:
    """Check whether a version of Azure's API is from before tools and the options of a stream."""
    return _is_before(azure_version, _FIRST_AZURE_DATE_WITH_TOOLS)


def is_too_old_for_successors(azure_version: object) -> bool:
    """Check whether a version of Azure's API lacks a setting that a successor may send."""
    return _is_before(azure_version, _FIRST_AZURE_DATE_FOR_SUCCESSORS)


def _is_before(azure_version: object, first_date: str) -> bool:
    date = re.match(r"\d{4}-\d\d-\d\d", str(azure_version))
    return date is not None and date[0] < first_date


def unknown_to_azure(request: Request) -> list[str]:
    """Return the settings of a request that the version of Azure's API which it names lacks."""
    version, unknown = request.settings.get("api-version"), list[str]()
    if lacks_tools(version):
        unknown += _NEWER_AZURE_SETTINGS
    if request.is_in_turn and is_too_old_for_successors(version):
        unknown.append("max_completion_tokens")
    return [name for name in unknown if request.settings.get(name)]


def split_by_cause(old: Settings, modern: Settings) -> Iterator[tuple[Settings, Settings]]:
    """Split two sides' settings into groups with separate causes, and yield (old, modern) for each.

    The groups are the general settings, `TOOL_KEYS`, `TRANSPORT_KEYS` and `STORED`. An empty one is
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
        names - {*TOOL_KEYS, *TRANSPORT_KEYS, STORED},
        names & {*TOOL_KEYS},
        names & {*TRANSPORT_KEYS},
        names & {STORED},
    ):
        if group:
            yield (
                {name: value for name, value in old.items() if name in group},
                {name: value for name, value in modern.items() if name in group},
            )
