"""Choosing among modules named `since_X_Y_Z`, each of which holds from that SDK release on."""

import os
import re


def modules(beside: str) -> list[str]:
    files = os.listdir(os.path.dirname(beside))
    return sorted((f.removesuffix(".py") for f in files if f.startswith("since_")), key=_numbers)


def module_for(release: str, beside: str) -> str:
    first, *later = modules(beside)
    return [first, *(name for name in later if _numbers(name) <= _numbers(release))][-1]


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)[:3]]
