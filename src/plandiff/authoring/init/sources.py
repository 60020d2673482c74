"""The things that a plugin can be loaded from, and those that the old SDK ships."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    # A module's name, a Python file or a folder.
    location: str | Path
    # Empty for a folder.
    class_name: str = ""
    functions: frozenset[str] = frozenset()
    # The constructor's arguments that have no default.
    required: tuple[str, ...] = ()
    is_openapi: bool = False
    # Whether it is written for the releases whose functions take a context.
    is_early: bool = False

    @property
    def name(self) -> str:
        return self.class_name or (
            Path(self.location).stem if self.is_openapi else Path(self.location).name
        )


@dataclass(frozen=True)
class Registration:
    """An `add_plugin` call in the project."""

    plugin: str
    # The name of a class or a folder.
    source: str
    # Where that class is imported from, if it is.
    module: str
    file: Path
    line: int
    passes_arguments: bool = False


def _core(name: str, functions: str, *required: str, module: str = "") -> Source:
    location = f"semantic_kernel.core_plugins{module}"
    return Source(location, name, frozenset(functions.split()), required)


CORE_MEMORY = _core("TextMemoryPlugin", "recall save", "memory")
CORE_PLUGINS = (
    CORE_MEMORY,
    _core("ConversationSummaryPlugin", "SummarizeConversation", "prompt_template_config"),
    _core("HttpPlugin", "getAsync postAsync putAsync deleteAsync"),
    _core("MathPlugin", "Add Subtract"),
    _core("TextPlugin", "trim trim_start trim_end uppercase lowercase"),
    _core(
        "TimePlugin",
        "date today iso_date now utcNow time year month month_number day dayOfWeek hour hourNumber"
        " minute second days_ago date_matching_last_day_name timeZoneOffset timeZoneName",
    ),
    _core("WaitPlugin", "wait", module=".wait_plugin"),
    _core("WebSearchEnginePlugin", "search", "connector"),
)
