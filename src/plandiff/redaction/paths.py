"""A project's paths as a report gives them, which is the same on every machine."""

import os
import re
from functools import lru_cache
from pathlib import Path

# Each absolute folder with its relative name, the innermost first.
Roots = tuple[tuple[str, str], ...]


@lru_cache(maxsize=256)
def roots_for(settings: Path | None, folder: str, working: str) -> Roots:
    """The project is where the settings are, or else where the command runs, if the case is too."""
    own = Path(settings.parent if settings else folder).resolve()
    around = [Path(working)] if own.is_relative_to(working) and Path(working).name else []
    project = own if settings or not around else around[0]
    tops = {str(top): os.path.relpath(top, project) for top in (project, *around) if top.name}
    return tuple(tops.items())


def relative(text: str, roots: Roots) -> str:
    for root, name in roots:
        if root in text:
            text = _replace(text, root, name)
    return text


def _replace(text: str, root: str, name: str) -> str:
    def shorter(found: re.Match[str]) -> str:
        below = found[1] or ""
        # In a project at /app, /app/login is more likely a URL's path than a file.
        if root.count(os.sep) == 1 and not os.path.lexists(root + below):
            return found[0]
        # Elsewhere `./` stays, so that a path still differs from the bare name of its file.
        is_frame = text.endswith('File "', 0, found.start())
        return (name + below).removeprefix("./" if is_frame else "")

    return re.sub(rf"(?<![\w.-]){re.escape(root)}(?![\w-]|\.\w)([/\\][\w.-]*)?", shorter, text)
