"""A Chromium for the tests of the HTML report. As a script, this fetches one if need be."""

import os
import shutil
import subprocess
import sys

from playwright.sync_api import Error, sync_playwright


def launch(playwright):
    installed = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    # With none on the PATH, Playwright looks for its own.
    return playwright.chromium.launch(
        executable_path=next(filter(None, installed), None),
        args=["--disable-background-networking"],
    )


def fetch():
    if shutil.which("apt-get") and os.geteuid() == 0:
        install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", "chromium"]
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "update", "-qq"])
        if subprocess.run(install, env=quiet, stdout=subprocess.DEVNULL).returncode == 0:
            return
    subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


if __name__ == "__main__":
    with sync_playwright() as playwright:
        try:
            launch(playwright).close()
        except Error:
            fetch()
