"""Make a project's absolute paths relative, so that a report is the same on every machine."""

import os
import re
from functools import lru_cache
from pathlib import Path

# Each pair is an absolute folder and the relative path that replaces it. The innermost comes first.
Roots = tuple[tuple[str, str], ...]


@lru_cache(maxsize=256)
def roots_to_replace(settings_file: Path | None, case_folder: str, working_folder: str) -> Roots:
    """Return the folders to replace in a case's report, each with its path from the project.

    The project is the folder of the settings file. Without settings, it is the working folder if
    the case lies inside that, and otherwise the case's folder. A working folder that contains the
    project is replaced too. The root of the file system is never replaced.
    """
    project = Path(settings_file.parent if settings_file else case_folder).resolve()
    working = Path(working_folder)
    if not (project.is_relative_to(working) and working.name):
        folders = [project]
    elif settings_file:
        folders = [project, working]
    else:
        project = working
        folders = [project]
    roots = {str(folder): os.path.relpath(folder, project) for folder in folders if folder.name}
    return tuple(roots.items())


def make_relative(text: str, roots: Roots) -> str:
    """Return `text` with the absolute folders in `roots` replaced by their relative paths.

    `roots` holds (folder, replacement) pairs, which are applied in order. A folder stays where it
    is only a part of another name. A path below a one-level folder such as /app also stays if its
    next part does not exist on disk, since it is more likely a URL's path.
    """
    for root, replacement in roots:
        if root in text:
            text = _replace_root(text, root, replacement)
    return text


def _replace_root(text: str, root: str, replacement: str) -> str:
    """Replace the folder `root` in `text`, except where it is only a part of another name."""

    def shorten(match: re.Match[str]) -> str:
        """Return the relative form of one matched path, or the match itself if it may be a URL."""
        next_part = match[1] or ""
        # In a project at /app, /app/login is more likely a URL's path than a file.
        if root.count(os.sep) == 1 and not os.path.lexists(root + next_part):
            return match[0]
        path = replacement + next_part
        # Outside a traceback `./` stays, so that a path still differs from its file's bare name.
        is_traceback_frame = text.endswith('File "', 0, match.start())
        return path.removeprefix("./") if is_traceback_frame else path

    return re.sub(rf"(?<![\w.-]){re.escape(root)}(?![\w-]|\.\w)([/\\][\w.-]*)?", shorten, text)
