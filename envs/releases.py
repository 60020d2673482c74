"""Write releases.txt: every SDK release, with its dependencies as they were in its day.

The SDK sets few upper bounds, and today's pydantic or httpx breaks most of its releases.
Only this script needs an index that gives upload times.

Usage: releases.py [RELEASE...]. It resolves those named, and each series with a new release.
"""

import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from itertools import groupby
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from plandiff.environments import releases
from plandiff.environments.requirements import SDK, package_name, published_as

HEADER = "# Written by releases.py. Each pin holds from the first SDK release to the second.\n"
# The earliest releases came out before their dependencies had wheels for Python 3.12.
EARLIEST_DAY = date(2024, 5, 16)


def resolve(wanted: list[str], *options: str) -> str:
    command = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate"]
    command += ["--universal", f"--python={sys.executable}", "--python-version=3.10"]
    command += ["--only-binary=av", *options]
    return subprocess.check_output(
        command, input="\n".join(wanted), text=True, cwd=Path(__file__).parent
    )


def release_days() -> dict[Version, date]:
    """uv lists no versions, so it is asked for the newest, then for the one before that."""
    days: dict[Version, date] = {}
    while Version(published_as(releases.FIRST["old"])) not in days:
        within = releases.supported("old") & ",".join(f"!={seen}" for seen in days)
        fetch = "--offline" if days else f"--refresh-package={SDK}"
        lock = resolve([f"{SDK}{within}"], "--no-deps", "--format=pylock.toml", fetch)
        [found] = tomllib.loads(lock)["packages"]
        days[Version(found["version"])] = found["wheels"][0]["upload-time"].date()
    return dict(sorted(days.items()))


def pins_of(sdk: Version, days: dict[Version, date]) -> list[str]:
    """As of the last release in its series."""
    series = [day for other, day in days.items() if other.release[:2] == sdk.release[:2]]
    cutoff = f"--exclude-newer={max(EARLIEST_DAY, *series)}T23:59:59Z"
    wanted = [f"{SDK}=={sdk}", *releases.undeclared(sdk)]
    return resolve(wanted, cutoff, "--constraints=intel-mac.txt").splitlines()


def main() -> None:
    days = release_days()
    named = {Version(published_as(word)) for word in sys.argv[1:]}
    grown = {sdk.release[:2] for sdk in days.keys() - releases.published()}
    stale = [sdk for sdk in days if sdk in named or sdk.release[:2] in grown]
    pins = {sdk: releases.dependencies(sdk) for sdk in days}
    with ThreadPoolExecutor(4) as pool:
        pins.update(zip(stale, pool.map(lambda sdk: pins_of(sdk, days), stale), strict=True))
    rows = []
    for pin in {pin for listed in pins.values() for pin in listed}:
        for holds, run in groupby(days, lambda sdk, pin=pin: pin in pins[sdk]):
            if holds:
                span = list(run)
                rows.append((package_name(pin), span[0], span[-1], pin))
    lines = [f"{first!s:<12}{last!s:<12}{pin}\n" for _, first, last, pin in sorted(rows)]
    releases.TABLE.write_text(HEADER + "".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
