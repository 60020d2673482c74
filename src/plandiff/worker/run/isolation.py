"""A run's folder, environment, model, randomness and clock, set before the user's code loads."""

import asyncio
import os
import random
import shutil
import ssl
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from .. import wire
from ..ownership import is_the_users
from ..placeholders import plain_placeholder
from ..tracing import clock, draws, tracer
from ..tracing.patching import Function, around, when_imported
from . import variables

uuids = random.Random()
_numpy_seed: int | None = None
_recorded_bytes: draws.Tape[str] | None = None
# That of the run which this process is.
_job: wire.Job | None = None
_TOKEN = plain_placeholder("token")
_MODEL_SCOPES = ("cognitiveservices.", "ai.azure.com")


def enter(job: wire.Job) -> asyncio.AbstractEventLoop:
    # A resumed run finds the folder as its first half left it.
    is_new = job["resume"] is None
    if is_new:
        os.mkdir(job["folder"])
    os.chdir(job["folder"])
    for source, place in copies(job["files"], job["folder"]) if is_new else ():
        _copy(source, place)
    variables.set_for(job)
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
    global _job
    _job = job
    variables.adopt(job)
    # An editable install would lead back to the user's own folder.
    sys.path[:] = [relocated(p, job["moved"]) if is_the_users(p) else p for p in sys.path]
    if job["work"]["kind"] == "program":
        _replay_draws(job)
    elif job["clock"] is not None:
        clock.stop_at(job["clock"])


def _replay_draws(job: wire.Job) -> None:
    global _recorded_bytes
    counters, recorded = wire.beside(job), job["draws"]
    _recorded_bytes = draws.Tape(recorded["random"], os.path.join(counters, "random"))
    # Where requests go out, a made-up token might become a real account's.
    if job["is_offline"]:
        draws.intercept_urandom(_draw_bytes)
    if job["clock"] is not None:
        readings = draws.Tape(recorded["clock"], os.path.join(counters, "clock"))
        clock.replay(job["clock"], recorded["zone"], readings)


def _draw_bytes(site: draws.Site | None, size: int) -> bytes:
    recorded = _recorded_bytes.take(site) if _recorded_bytes and site else None
    # Drawn in any case, so that later ones do not depend on which were recorded.
    seeded = uuids.getrandbits(8 * size).to_bytes(size, "big")
    return bytes.fromhex(recorded) if recorded and len(recorded) == 2 * size else seeded


def relocated(path: str, moved: Sequence[tuple[str, str]]) -> str:
    """Where `path` is in the first copy that has it."""
    for original, copy in moved:
        if os.path.join(path, "").startswith(os.path.join(original, "")):
            return copy + path[len(original) :]
    return path


def copies(files: dict[str, str], folder: str) -> Iterator[tuple[Path, Path]]:
    """Each file and folder that the case copies in, and its place in the scratch folder."""
    for name, origin in files.items():
        yield from _walk(Path(origin), Path(folder, name), ())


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
        site = draws.site_of(sys._getframe(1)) if _recorded_bytes else None
        return uuid.UUID(bytes=_draw_bytes(site, 16), version=4)

    uuid.uuid4 = uuid4


def disarm_model_clients() -> None:
    """Their requests come to loopback, so they need no token, proxy or certificates."""
    # Loading the usual ones takes longer than all the rest of a small program.
    no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def token_of(get: Function, client: Any) -> Any:
        return _TOKEN if _spares_provider(client) else get(client)

    async def token_of_async(get: Function, client: Any) -> Any:
        return _TOKEN if _spares_provider(client) else await get(client)

    def without_proxies(initialise: Function, /, *args: Any, **options: Any) -> None:
        initialise(*args, **options | {"trust_env": False, "verify": no_certificates})

    around("openai.lib.azure:AzureOpenAI._get_azure_ad_token", token_of)
    around("openai.lib.azure:AsyncAzureOpenAI._get_azure_ad_token", token_of_async)
    for package in ("azure.identity", "azure.identity.aio"):
        when_imported(package, _disarm_credentials)
    for kind in ("Sync", "Async"):
        around(f"openai._base_client:{kind}HttpxClientWrapper.__init__", without_proxies)


def _spares_provider(client: Any) -> bool:
    """Check whether a client's own source of tokens is to be left uncalled, as it is in a plan."""
    is_program = _job is not None and _job["work"]["kind"] == "program"
    return client._azure_ad_token_provider is not None and not is_program


def _disarm_credentials(package: ModuleType) -> None:
    """Have Azure's credentials make up their tokens, for a model and wherever nothing goes out."""

    def made_up(credential: object, scopes: Sequence[str], method: str) -> Any:
        is_for_a_model = any(sign in scope for scope in scopes for sign in _MODEL_SCOPES)
        if not (is_for_a_model or (_job and _job["is_offline"])):
            return None
        kinds = sys.modules["azure.core.credentials"]
        kind = kinds.AccessToken if method == "get_token" else kinds.AccessTokenInfo
        # Each kind of credential is another identity.
        return kind(plain_placeholder(type(credential).__name__), int(time.time()) + 86_400)

    def get(original: Function, credential: object, /, *scopes: str, **options: Any) -> Any:
        token = made_up(credential, scopes, original.__name__)
        return token or original(credential, *scopes, **options)

    async def get_async(
        original: Function, credential: object, /, *scopes: str, **more: Any
    ) -> Any:
        token = made_up(credential, scopes, original.__name__)
        return token or await original(credential, *scopes, **more)

    wrapper = get_async if package.__name__.endswith(".aio") else get
    for name, kind in list(vars(package).items()):
        for method in ("get_token", "get_token_info"):
            if isinstance(kind, type) and hasattr(kind, method):
                around(f"{package.__name__}:{name}.{method}", wrapper)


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
        return variables.in_dotenv(values)
