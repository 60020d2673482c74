"""The variables of a captured program, as the keys of its run."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from plandiff.authoring.capture.captured_case import CapturedCase
from plandiff.authoring.capture.observations import Observations
from plandiff.redaction import marks
from plandiff.worker import wire
from plandiff.worker.placeholders import MODEL_PREFIXES, placeholder_for, plain_placeholder
from plandiff.worker.secrets import is_secret

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# A run has its own of these, or must keep those of its machine.
_THE_RUNS = re.compile(
    r"PATH|PWD|HOME|TMPDIR|TZ|PYTHON.*|PLANDIFF_.*|WERKZEUG_.*|SSH_AUTH_SOCK|(?i:\w+_proxy)"
)
# A small number, a switch, a level of logging, or an address on this machine.
_HARMLESS = re.compile(
    r"(?i)-?\d{0,5}(\.\d+)?|true|false|yes|no|on|off|debug|info|warning|error|critical"
    r"|dev(elopment)?|test(ing)?|staging|prod(uction)?|localhost|127\.0\.0\.1|0\.0\.0\.0"
)
# It has no login, no query, and nothing in its path that may be a token.
_PLAIN_URL = re.compile(r"[\w+.-]+://[^/@?#]*(/(?![^/]*\d[^/]*[^\W_]{12})[\w.<>-]{0,32})*")


class Variables:
    """Decides what a case says of each variable. A value is written only if it is no secret."""

    def __init__(self, seen: Observations, captured: CapturedCase, root: Path, shown: str) -> None:
        """`shown` is all that the case and its recording will show in any case."""
        self._seen = seen
        self._captured = captured
        self._root = root
        self._shown = shown
        # The variables that got a made-up value, though they were not found to be secrets.
        self.withheld: list[str] = []

    def keys(self) -> dict[str, Any]:
        asked = {name for name, _ in self._seen.read}
        asked |= {name for name in os.environ if name.startswith(MODEL_PREFIXES)}
        names = sorted(n for n in asked if _NAME.fullmatch(n) and not _THE_RUNS.fullmatch(n))
        env = {n: self._value(n, os.environ[n], "env") for n in names if n in os.environ}
        missing = [n for n in names if n not in env and not n.startswith(MODEL_PREFIXES)]
        unset = [*(f"{prefix}*" for prefix in MODEL_PREFIXES), *missing]
        return {"env": env, "unset": unset, "dotenv": self._dotenv()}

    def _dotenv(self) -> dict[str, dict[str, str]]:
        files: dict[str, dict[str, str]] = {}
        for path, entries in self._seen.dotenv:
            # python-dotenv searches upwards, and finds a file at the project's top just as well.
            is_inside = Path(path).is_relative_to(self._root) and os.path.isfile(path)
            place = Path(path).relative_to(self._root).as_posix() if is_inside else ".env"
            for name, value in entries.items():
                if value is not None and _NAME.fullmatch(name):
                    written = self._value(name, value, "dotenv")
                    made_up = placeholder_for(name, value) if written is None else written
                    files.setdefault(place, {})[name] = made_up
        return files

    def _value(self, name: str, real: str, key: str) -> str | None:
        """Return what to write for a variable. None leaves it to the machine that runs the case."""
        value = real.replace(str(self._root), wire.SCRATCH)
        marked: str = self._captured.clean({name: value}, key)[name]
        if marked != value:
            return marked
        is_plain = not is_secret(name, value) and (
            name.startswith(MODEL_PREFIXES)
            or value != real
            or _HARMLESS.fullmatch(value)
            or _PLAIN_URL.fullmatch(value)
            or (not os.path.isabs(value) and os.path.exists(self._root / value))
        )
        if is_plain or (len(value) > 1 and value.rstrip("/") in self._shown):
            return value
        if os.path.isabs(value) and os.path.exists(value):
            return None
        if self._is_in_the_code(value):
            return value
        self.withheld.append(name)
        return placeholder_for(name, value)

    def _is_in_the_code(self, value: str) -> bool:
        """Check whether a file that reads variables has this very text, as in `mode == "fast"`."""
        for file in {file for _, file in self._seen.read if file}:
            with contextlib.suppress(OSError):
                source = Path(file).read_text(errors="replace")
                if f'"{value}"' in source or f"'{value}'" in source:
                    return True
        return False


def placeholders_for(inputs: object, secrets: dict[str, str]) -> dict[str, str]:
    """Return a made-up value for each mark among a run's inputs that cannot stand for itself.

    That is one whose secret has a shape, and one in a URL, which a parser would refuse.
    """
    text, made_up = repr(inputs), {}
    for mark in sorted(secrets.keys() & set(marks.MARK.findall(text))):
        name = marks.name_of(mark)
        value = placeholder_for(name, secrets[mark])
        if value != plain_placeholder(name) or re.search(rf"://[^\s']*{re.escape(mark)}", text):
            made_up[name] = value
    return made_up
