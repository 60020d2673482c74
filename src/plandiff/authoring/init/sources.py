"""This module describes what a plugin can be loaded from, and lists the old SDK's own plugins."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """A Source is a class, a folder of prompts or an OpenAPI file that a plugin can come from."""

    # This is a module's name, or the path of a Python file, a folder or an OpenAPI file.
    location: str | Path
    # The class name is empty for a folder or an OpenAPI file.
    class_name: str = ""
    functions: frozenset[str] = frozenset()
    # These are the constructor's parameters that have no default.
    required: tuple[str, ...] = ()
    is_openapi: bool = False
    # This is true if the class is written for the early releases, whose functions take a context.
    is_early: bool = False

    @property
    def name(self) -> str:
        """Return the class's name, the OpenAPI file's name without its suffix, or the folder's."""
        if self.class_name:
            return self.class_name
        path = Path(self.location)
        return path.stem if self.is_openapi else path.name


@dataclass(frozen=True)
class Registration:
    """A Registration is a call in the project, such as `add_plugin`, that adds a plugin."""

    # This is the name under which the call adds the plugin.
    plugin: str
    # This is the name of the class, the folder or the OpenAPI file, as `Source.name` gives it.
    source: str
    # This is the module that the class is imported from, or "" if it is not imported.
    module: str
    file: Path
    line: int
    # This is true if the project gives the class's constructor anything but the kernel.
    passes_arguments: bool = False


def _core_plugin(name: str, functions: str, *required: str, module: str = "") -> Source:
    """Return the source of one of the SDK's plugins. `functions` are separated by spaces."""
    location = f"semantic_kernel.core_plugins{module}"
    return Source(location, name, frozenset(functions.split()), required)


CORE_MEMORY = _core_plugin("TextMemoryPlugin", "recall save", "memory")
CORE_PLUGINS = (
    CORE_MEMORY,
    _core_plugin("ConversationSummaryPlugin", "SummarizeConversation", "prompt_template_config"),
    _core_plugin("HttpPlugin", "getAsync postAsync putAsync deleteAsync"),
    _core_plugin("MathPlugin", "Add Subtract"),
    _core_plugin("TextPlugin", "trim trim_start trim_end uppercase lowercase"),
    _core_plugin(
        "TimePlugin",
        "date today iso_date now utcNow time year month month_number day dayOfWeek hour hourNumber"
        " minute second days_ago date_matching_last_day_name timeZoneOffset timeZoneName",
    ),
    _core_plugin("WaitPlugin", "wait", module=".wait_plugin"),
    _core_plugin("WebSearchEnginePlugin", "search", "connector"),
)
