"""A run's folder, environment, model, randomness and clock, set before the user's code loads."""

import asyncio
import os
import random
import shutil
import ssl
import sys
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .. import wire
from ..ownership import is_the_users
from ..secrets import MADE_UP, MODEL_PLACEHOLDERS, PLACEHOLDER, is_secret
from ..tracing import tracer
from ..tracing.patching import Function, around

uuids = random.Random()
_numpy_seed: int | None = None
_MADE_UP = os.environ.get(MADE_UP, "").split()
_case_env: dict[str, str] = {}
_dotenv_defaults = dict(MODEL_PLACEHOLDERS)


def enter(job: wire.Job) -> asyncio.AbstractEventLoop:
    # A resumed run finds the folder as its first half left it.
    is_new = job["resume"] is None
    if is_new:
        os.mkdir(job["folder"])
    os.chdir(job["folder"])
    for source, place in copies(job) if is_new else ():
        _copy(source, place)
    for name in _MADE_UP if _has_its_own_model(job) else ():
        os.environ.pop(name, None)
    _case_env.update({"OPENAI_BASE_URL": job["model"]["url"]} | job["env"])
    os.environ.update(_case_env, PLANDIFF_RUN_KEY=job["run_key"], PWD=job["folder"])
    seed_randomness(job["seed"])
    adopt(job)
    loop = asyncio.new_event_loop()
    if job["work"]["kind"] == "program":
        # A fresh interpreter has no loop yet, and makes one when the main thread asks for it.
        asyncio.set_event_loop_policy(type(asyncio.get_event_loop_policy())())
    else:
        asyncio.set_event_loop(loop)
    return loop


def adopt(job: wire.Job) -> None:
    """What a program's child does not inherit."""
    if _has_its_own_model(job):
        _dotenv_defaults.clear()
    _case_env.update({name: os.environ[name] for name in job["env"] if name in os.environ})
    # An editable install would lead back to the user's own folder.
    sys.path[:] = [relocated(p, job["moved"]) if is_the_users(p) else p for p in sys.path]
    if job["clock"] is not None:
        _stop_clock(job["clock"])


def _has_its_own_model(job: wire.Job) -> bool:
    """An app may choose its vendor by the variables that are set, so it then gets no others."""
    return job["work"]["kind"] == "program" and not MODEL_PLACEHOLDERS.keys().isdisjoint(job["env"])


def relocated(path: str, moved: Sequence[tuple[str, str]]) -> str:
    """Where `path` is in the first copy that has it."""
    for original, copy in moved:
        if os.path.join(path, "").startswith(os.path.join(original, "")):
            return copy + path[len(original) :]
    return path


def copies(job: wire.Job) -> Iterator[tuple[Path, Path]]:
    """Each file and folder that the case copies in, and its place in the scratch folder."""
    for name, origin in job["files"].items():
        yield from _walk(Path(origin), Path(job["folder"], name), ())


def _walk(source: Path, place: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, Path]]:
    """Links are followed, or a plugin would find nothing there on both sides, and so agree."""
    if source.is_file():
        yield source, place
    elif source.is_dir() and (real := source.resolve()) not in above:
        yield source, place
        for inner in sorted(source.iterdir()):
            yield from _walk(inner, place / inner.name, (*above, real))


def _copy(source: Path, place: Path) -> None:
    if source.is_dir():
        place.mkdir(parents=True, exist_ok=True)
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, place)
    status = source.stat()
    # The case's own files may be read-only.
    place.chmod(status.st_mode | 0o600)
    # A later time is then the sign of a write, even one of the bytes that were there.
    os.utime(place, ns=(status.st_atime_ns, status.st_mtime_ns))


def seed_randomness(seed: int) -> None:
    random.seed(seed)
    uuids.seed(seed)
    if seed != _numpy_seed:
        seed_numpy(seed)


def seed_numpy(seed: int) -> None:
    """A fork reseeds `random` but keeps numpy's state, so this can be done ahead of a run."""
    global _numpy_seed
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
        _numpy_seed = seed


def seed_uuids() -> None:
    """Give the user's code a uuid4 sequence of its own, which no library's draws can shift."""
    real_uuid4 = uuid.uuid4

    def uuid4() -> uuid.UUID:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith(("semantic_kernel.", "openai.", "opentelemetry.")):
            return real_uuid4()
        return uuid.UUID(int=uuids.getrandbits(128), version=4)

    uuid.uuid4 = uuid4


def _stop_clock(timestamp: float) -> None:
    try:
        import time_machine
    except ImportError as error:
        advice = "`clock` needs the package time-machine in this interpreter; install it there"
        raise RuntimeError(advice) from error
    time_machine.travel(timestamp, tick=False).start()


def is_made_up(variable: str) -> bool:
    return (
        variable in _MADE_UP
        and variable not in _case_env
        and os.environ.get(variable) == MODEL_PLACEHOLDERS[variable]
    )


def disarm_model_clients() -> None:
    """Their requests come to loopback, so they need no token, proxy or certificates."""
    # Loading the usual ones takes longer than all the rest of a small program.
    no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def no_token(*_: Any) -> str:
        return PLACEHOLDER

    def without_proxies(initialise: Function, /, *args: Any, **options: Any) -> None:
        initialise(*args, **options | {"trust_env": False, "verify": no_certificates})

    around("openai.lib.azure:AzureOpenAI._get_azure_ad_token", lambda *_: PLACEHOLDER)
    around("openai.lib.azure:AsyncAzureOpenAI._get_azure_ad_token", no_token)
    for kind in ("Sync", "Async"):
        around(f"openai._base_client:{kind}HttpxClientWrapper.__init__", without_proxies)


class Shelter(tracer.Consumer):
    """Keeps all code in a worker from real keys and real models, even while it is preloaded."""

    model_url = ""

    def see_request(self, request: tracer.Asking) -> None:
        # OPENAI_BASE_URL alone would miss Azure's clients, and any that is given its own URL.
        url = urlsplit(request.url)
        known = wire.MODEL_PATH.search(url.path)
        path = known[0] if known else url.path.removeprefix(urlsplit(self.model_url).path)
        request.url = self.model_url + path + f"?{url.query}" * bool(url.query)

    def see_dotenv(self, path: str, values: dict[str, str | None]) -> dict[str, str | None]:
        # `load_dotenv` searches upwards from its caller, and would find the project's real keys.
        found = {k: PLACEHOLDER if is_secret(k, v or "") else v for k, v in values.items()}
        ours = {name: os.environ[name] for name in _case_env if name in os.environ}
        return _dotenv_defaults | found | ours
