"""A change in the settings of a request to the model, as it is compared and accepted."""

from collections.abc import Iterator
from typing import Any

Settings = dict[str, Any]

TOOLS = ("tools", "functions")
# How and where the model is asked, and not what.
ROUTE = ("stream", "stream_options", "api-version")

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
    """Each tool on offer, by name."""
    offered = [*(settings.get("tools") or ()), *(settings.get("functions") or ())]
    tools = [tool.get("function", tool) for tool in offered if isinstance(tool, dict)]
    return {str(tool.get("name") or tool.get("type")): tool for tool in tools}


def by_cause(old: Settings, modern: Settings) -> Iterator[tuple[Settings, Settings]]:
    """The settings that differ, in a group for each cause. The API's default is as good as none."""
    idle = {
        n
        for n, usual in _API_DEFAULTS.items()
        if old.get(n, usual) == usual == modern.get(n, usual)
    }
    names = {*old, *modern} - idle
    for group in (names - {*TOOLS, *ROUTE}, names & {*TOOLS}, names & {*ROUTE}):
        if group:
            yield (
                {k: old[k] for k in old if k in group},
                {k: modern[k] for k in modern if k in group},
            )
