"""What the locks ask of a package index. Nothing is installed here."""

import itertools
import re
import sys
import threading
import tomllib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from packaging.version import Version

from plandiff.cases.project import SIDES, SideSettings
from plandiff.environments import releases
from plandiff.environments.installer import open_installer
from plandiff.environments.recipes import Recipe
from plandiff.environments.resolution import resolve

pytestmark = pytest.mark.slow

PLATFORMS = [
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]
# Plain Python, and published only as source.
SOURCE_ONLY = ["--no-binary=pybars4", "--no-binary=pymeta3"]
PYTHON = f"--python={sys.executable}"


@pytest.fixture
def installer():
    with open_installer(threading.Event(), print) as installer:
        yield installer


def published(installer, *lines):
    """These packages' files on the usual index."""
    options = [PYTHON, "--python-version=3.10", "--universal", "--no-deps", "--format=pylock.toml"]
    listing = installer.uv("pip", "compile", installer.write("wanted.in", *lines), *options)
    return tomllib.loads(listing)["packages"]


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.long
def test_a_shipped_lock_has_wheels_for_every_platform(side, installer, monkeypatch):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")
    lock = Recipe(side).shipped_folder / "requirements.txt"
    # Fetches each package's page once, for all the platforms.
    published(installer, Recipe(side).shipped_lock)
    dry = [PYTHON, "--dry-run", "--offline", "--target=empty", "--only-binary=:all:", *SOURCE_ONLY]
    for platform, python in itertools.product(PLATFORMS, ["3.10", "3.11", "3.12"]):
        machine = [f"--python-platform={platform}", f"--python-version={python}"]
        installer.uv("pip", "sync", lock, *dry, *machine)


@pytest.mark.long
def test_an_index_without_upload_times_gives_a_release_its_own_packages(
    installer, tmp_path, monkeypatch
):
    of_its_day = published(installer, *releases.dependencies(Version("1.0.5")), "time-machine")
    of_today = published(installer, "pydantic", "openai", "httpx", "anyio", "tzdata", "setuptools")
    for package in of_its_day + of_today:
        (tmp_path / package["name"]).mkdir(exist_ok=True)
        with (tmp_path / package["name"] / "index.html").open("a") as page:
            for file in package.get("wheels") or [package["sdist"]]:
                page.write(f'<a href="{file["url"]}#sha256={file["hashes"]["sha256"]}">file</a>\n')

    pages = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), pages) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{index.server_port}")
        try:
            lock = resolve(Recipe("old", SideSettings("1.0.5")), Path(sys.executable), installer)
        finally:
            index.shutdown()
    versions = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", lock))
    assert (versions["pydantic"], versions["anyio"]) == ("2.7.3", "4.4.0")
