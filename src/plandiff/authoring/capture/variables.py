"""This module turns a captured program's environment variables into the keys of its run."""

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

_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# A run sets these variables itself, or must keep the values of the machine that it runs on.
_NEVER_CAPTURED = re.compile(
    r"PATH|PWD|HOME|TMPDIR|TZ|PYTHON.*|PLANDIFF_.*|WERKZEUG_.*|SSH_AUTH_SOCK|(?i:\w+_proxy)"
)
# This matches a small number, a switch, a logging level, a deployment stage or a local address.
_HARMLESS_VALUE = re.compile(
    r"(?i)-?\d{0,5}(\.\d+)?|true|false|yes|no|on|off|debug|info|warning|error|critical"
    r"|dev(elopment)?|test(ing)?|staging|prod(uction)?|localhost|127\.0\.0\.1|0\.0\.0\.0"
)
# This matches a URL with no login, no query, and nothing in its path that may be a token.
_PLAIN_URL = re.compile(r"[\w+.-]+://[^/@?#]*(/(?![^/]*\d[^/]*[^\W_]{12})[\w.<>-]{0,32})*")


class Variables:
    """Variables decides what a case says of each environment variable, and writes no secret."""

    def __init__(
        self, observations: Observations, captured: CapturedCase, root: Path, case_text: str
    ) -> None:
        """Take `case_text` as all that the case and its recording show apart from variables.

        A value that already appears in that text gives nothing more away, so it may be written.
        """
        self._observations = observations
        self._captured = captured
        self._root = root
        self._case_text = case_text
        # These variables got a made-up value, though they were not found to be secrets.
        self.withheld: list[str] = []

    def run_keys(self) -> dict[str, Any]:
        """Return the run's `env`, `unset` and `dotenv` keys, and fill in `withheld`.

        The keys cover the variables that the program read, and those that configure a model.
        """
        candidates = {name for name, _ in self._observations.read}
        candidates |= {name for name in os.environ if name.startswith(MODEL_PREFIXES)}
        env = {}
        unset = [f"{prefix}*" for prefix in MODEL_PREFIXES]
        for name in sorted(candidates):
            if not _VARIABLE_NAME.fullmatch(name) or _NEVER_CAPTURED.fullmatch(name):
                continue
            if name in os.environ:
                env[name] = self._value_to_write(name, os.environ[name], "env")
            elif not name.startswith(MODEL_PREFIXES):
                unset.append(name)
        return {"env": env, "unset": unset, "dotenv": self._dotenv_files()}

    def _dotenv_files(self) -> dict[str, dict[str, str]]:
        """Return the variables to write for each `.env` file, by the file's path in the project."""
        files: dict[str, dict[str, str]] = {}
        for path, entries in self._observations.dotenv:
            # python-dotenv searches upwards, and finds a file at the project's top just as well.
            is_inside = Path(path).is_relative_to(self._root) and os.path.isfile(path)
            place = Path(path).relative_to(self._root).as_posix() if is_inside else ".env"
            for name, value in entries.items():
                if value is not None and _VARIABLE_NAME.fullmatch(name):
                    written = self._value_to_write(name, value, "dotenv")
                    if written is None:
                        written = placeholder_for(name, value)
                    files.setdefault(place, {})[name] = written
        return files

    def _value_to_write(self, name: str, real_value: str, run_key: str) -> str | None:
        """Return a variable's value if it is safe to write, and else a mark or a made-up value.

        Return None for a path outside the project, which leaves the variable to the machine that
        runs the case. `run_key` names the place for the report of what was redacted.
        """
        value = real_value.replace(str(self._root), wire.SCRATCH)
        marked: str = self._captured.redact({name: value}, run_key)[name]
        if marked != value:
            return marked
        is_plain = not is_secret(name, value) and (
            name.startswith(MODEL_PREFIXES)
            or value != real_value
            or _HARMLESS_VALUE.fullmatch(value)
            or _PLAIN_URL.fullmatch(value)
            or (not os.path.isabs(value) and os.path.exists(self._root / value))
        )
        if is_plain or (len(value) > 1 and value.rstrip("/") in self._case_text):
            return value
        if os.path.isabs(value) and os.path.exists(value):
            return None
        if self._is_in_the_code(value):
            return value
        self.withheld.append(name)
        return placeholder_for(name, value)

    def _is_in_the_code(self, value: str) -> bool:
        """Check whether a file that reads variables has this very text, as in `mode == "fast"`."""
        for file in {file for _, file in self._observations.read if file}:
            with contextlib.suppress(OSError):
                source = Path(file).read_text(errors="replace")
                if f'"{value}"' in source or f"'{value}'" in source:
                    return True
        return False


def placeholders_for(inputs: object, secrets: dict[str, str]) -> dict[str, str]:
    """Return a made-up value, by name, for each mark in a run's inputs that needs one.

    A mark stands for a secret, and a run can usually pass the mark itself to the program. That
    fails if the secret has a particular shape, or if the mark is in a URL, which a parser would
    refuse. `secrets` maps each mark to its secret.
    """
    text = repr(inputs)
    made_up = {}
    for mark in sorted(secrets.keys() & set(marks.MARK.findall(text))):
        name = marks.name_of(mark)
        value = placeholder_for(name, secrets[mark])
        if value != plain_placeholder(name) or re.search(rf"://[^\s']*{re.escape(mark)}", text):
            made_up[name] = value
    return made_up
