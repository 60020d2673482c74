"""This module chooses the code that applies to a release of the SDK.

An era is a module named `since_X_Y_Z`. It applies from release X.Y.Z until the next era begins.
"""

import os
import re


def module_for(release: str, sibling_file: str) -> str:
    """Return the name of the era for a release, among the modules in `sibling_file`'s folder.

    A release that is older than every era gets the oldest era.
    """
    chosen, *later_eras = _list_eras(os.path.dirname(sibling_file))
    for era in later_eras:
        if _parse_version(era) <= _parse_version(release):
            chosen = era
    return chosen


def _list_eras(folder: str) -> list[str]:
    """Return the names of the `since_X_Y_Z` modules in a folder, oldest first."""
    names = [file.removesuffix(".py") for file in os.listdir(folder) if file.startswith("since_")]
    return sorted(names, key=_parse_version)


def _parse_version(text: str) -> list[int]:
    """Return the first three numbers in a release or in the name of an era."""
    return [int(number) for number in re.findall(r"\d+", text)[:3]]
