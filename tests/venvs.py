"""Venvs that add to a side's environment, and take a moment where a build takes half a minute."""

import subprocess

import pytest
from filelock import FileLock
from uv import find_uv_bin

from plandiff.environments.interpreters import Recipe, prepare


def extend(side, venv):
    """Make a venv that links to all of a side's packages, and return its site-packages."""
    (python,) = prepare([Recipe(side)], print)
    subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
    (theirs,), (ours,) = (top.glob("lib/*/site-packages") for top in (python.parents[1], venv))
    for entry in theirs.iterdir():
        (ours / entry.name).symlink_to(entry)
    return ours


@pytest.fixture(scope="session")
def web_settings(tmp_path_factory, worker_id):
    """Return settings under which both sides also have Flask, FastAPI and uvicorn."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent
    settings = ""
    for side in ("old", "modern"):
        venv = shared / f"web-{side}"
        with FileLock(shared / "web.lock"):
            if not venv.exists():
                extend_with(side, venv, "flask", "fastapi", "uvicorn")
        settings += f"[{side}]\ninterpreter = '{venv}'\n"
    return settings


def extend_with(side, venv, *packages):
    """Make a venv that has a side's packages, and these besides."""
    site_packages, folder = extend(side, venv), venv.with_name(f"{venv.name}-packages")
    # In a folder of their own, since uv would upgrade a package through its link.
    pins = folder.with_suffix(".txt")
    versions = (p.stem.replace("-", "==") for p in site_packages.glob("*.dist-info"))
    pins.write_text("\n".join(versions))
    options = f"--python={venv}", f"--target={folder}", f"--constraints={pins}"
    subprocess.run([find_uv_bin(), "pip", "install", "--quiet", *options, *packages], check=True)
    added = []
    for entry in folder.iterdir():
        if not (site_packages / entry.name).exists():
            added.append(entry.rename(site_packages / entry.name))
    subprocess.run([venv / "bin/python", "-m", "compileall", "-q", *added], check=True)
