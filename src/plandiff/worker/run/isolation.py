"""Set a run's folder, environment, model, randomness and clock before the user's code loads."""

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

from .. import ownership, wire
from ..ownership import is_user_code
from ..placeholders import plain_placeholder
from ..tracing import clock, draws, failures, tracer
from ..tracing.patching import Function, around, when_imported
from . import variables

# This generator supplies the bytes for the user's calls of `uuid4` and `os.urandom`.
byte_generator = random.Random()
# This is the seed that numpy was last given.
_numpy_seed: int | None = None
# These are the random bytes, in hex, that a program drew when it was captured.
_recorded_bytes: draws.RecordedDraws[str] | None = None
# This is the job that this process runs. It is None in the warm worker.
_job: wire.Job | None = None
_TOKEN = plain_placeholder("token")
_MODEL_SCOPES = ("cognitiveservices.", "ai.azure.com")


def set_up_run(job: wire.Job) -> asyncio.AbstractEventLoop:
    """Create and enter the run's folder, set its variables, seeds and clock; return a new loop.

    The event loop is made the current one, unless the run is a program.
    """
    # A resumed run finds the folder as its first half left it.
    is_new = job["resume"] is None
    if is_new:
        os.mkdir(job["folder"])
    os.chdir(job["folder"])
    if is_new:
        for source, destination in files_to_copy(job["files"], job["folder"]):
            _copy(source, destination)
    variables.set_environment(job)
    seed_randomness(job["seed"])
    set_up_process(job)
    loop = asyncio.new_event_loop()
    if job["work"]["kind"] == "program":
        # A fresh interpreter has no loop yet, and makes one when the main thread asks for it.
        asyncio.set_event_loop_policy(type(asyncio.get_event_loop_policy())())
    else:
        asyncio.set_event_loop(loop)
    return loop


def set_up_process(job: wire.Job) -> None:
    """Set up what a program's child cannot inherit: the job, `sys.path`, clock and draws."""
    global _job
    _job = job
    variables.note_case_variables(job)
    # An editable install would lead back to the user's own folder.
    sys.path[:] = [
        relocate_path(entry, job["moved"]) if is_user_code(entry) else entry for entry in sys.path
    ]
    if job["work"]["kind"] == "program":
        _replay_draws(job)
    elif job["clock"] is not None:
        clock.stop_at(job["clock"])


def _replay_draws(job: wire.Job) -> None:
    """Make a program get the random bytes and clock readings that its capture recorded."""
    global _recorded_bytes
    counter_folder = wire.control_path(job)
    recorded = job["draws"]
    _recorded_bytes = draws.RecordedDraws(
        recorded["random"], os.path.join(counter_folder, "random")
    )
    # If requests really go out, a made-up token might become the token of a real account.
    if job["is_offline"]:
        draws.intercept_urandom(_draw_bytes)
    if job["clock"] is not None:
        readings = draws.RecordedDraws(recorded["clock"], os.path.join(counter_folder, "clock"))
        clock.replay(job["clock"], recorded["zone"], readings)


def _draw_bytes(site: draws.DrawSite | None, size: int) -> bytes:
    """Return `size` bytes: the next that were recorded for `site` if they fit, else seeded ones."""
    recorded = _recorded_bytes.take(site) if _recorded_bytes and site else None
    # Seeded bytes are always drawn, so that later draws do not depend on which were recorded.
    seeded = byte_generator.getrandbits(8 * size).to_bytes(size, "big")
    if recorded and len(recorded) == 2 * size:
        return bytes.fromhex(recorded)
    return seeded


def relocate_path(path: str, moved: Sequence[tuple[str, str]]) -> str:
    """Return where `path` is in the first copy that has it, or `path` itself if no copy does.

    `moved` holds pairs of an original folder and its copy.
    """
    for original, copy in moved:
        if os.path.join(path, "").startswith(os.path.join(original, "")):
            return copy + path[len(original) :]
    return path


def files_to_copy(files: dict[str, str], folder: str) -> Iterator[tuple[Path, Path]]:
    """Yield each file and folder that the case copies in, with its place in the scratch folder."""
    for name, origin in files.items():
        yield from _walk(Path(origin), Path(folder, name), ())


def _walk(
    source: Path, destination: Path, ancestors: tuple[Path, ...]
) -> Iterator[tuple[Path, Path]]:
    """Yield `source` and everything below it, each with its destination.

    Links are followed, or a plugin would find nothing there on both sides, and the sides would
    agree. `ancestors` holds the real paths of the enclosing folders, so that a cycle of links ends.
    """
    if source.is_file():
        yield source, destination
    elif source.is_dir() and (real_path := source.resolve()) not in ancestors:
        yield source, destination
        for child in sorted(source.iterdir()):
            yield from _walk(child, destination / child.name, (*ancestors, real_path))


def _copy(source: Path, destination: Path) -> None:
    """Copy a file, keeping its times and making it writable. For a folder, only create it."""
    if source.is_dir():
        destination.mkdir(parents=True, exist_ok=True)
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)
    status = source.stat()
    # The case's own files may be read-only.
    destination.chmod(status.st_mode | 0o600)
    # With the source's times kept, a later time shows a write, even a write of the same bytes.
    os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))


def seed_randomness(seed: int) -> None:
    """Seed `random`, the user's UUIDs and random bytes, and numpy unless it has this seed."""
    random.seed(seed)
    byte_generator.seed(seed)
    if seed != _numpy_seed:
        seed_numpy(seed)


def seed_numpy(seed: int) -> None:
    """Seed numpy, if it has been imported.

    A fork reseeds `random` but keeps numpy's state, so this can be done ahead of a run.
    """
    global _numpy_seed
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
        _numpy_seed = seed


def seed_uuids() -> None:
    """Give the user's code a uuid4 sequence of its own, which no library's draws can shift."""
    real_uuid4 = uuid.uuid4

    def uuid4() -> uuid.UUID:
        """Return a real UUID to the SDK and its libraries, and a repeatable UUID to other code."""
        caller = ownership.package_of(sys._getframe(1))
        if caller in ("openai", "opentelemetry", *failures.sdk_packages):
            return real_uuid4()
        site = draws.site_of(sys._getframe(1)) if _recorded_bytes else None
        return uuid.UUID(bytes=_draw_bytes(site, 16), version=4)

    uuid.uuid4 = uuid4


def adapt_clients_to_loopback() -> None:
    """Patch the model clients to do without tokens, proxies and certificates.

    Their requests go to the loopback model, which needs none of these.
    """
    # Loading the usual certificates takes longer than all the rest of a small program.
    no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def get_token(original: Function, client: Any) -> Any:
        return _TOKEN if _skips_token_provider(client) else original(client)

    async def get_token_async(original: Function, client: Any) -> Any:
        return _TOKEN if _skips_token_provider(client) else await original(client)

    def without_proxies(initialise: Function, /, *args: Any, **options: Any) -> None:
        initialise(*args, **options | {"trust_env": False, "verify": no_certificates})

    around("openai.lib.azure:AzureOpenAI._get_azure_ad_token", get_token)
    around("openai.lib.azure:AsyncAzureOpenAI._get_azure_ad_token", get_token_async)
    for package in ("azure.identity", "azure.identity.aio"):
        when_imported(package, _fake_azure_credentials)
    for kind in ("Sync", "Async"):
        around(f"openai._base_client:{kind}HttpxClientWrapper.__init__", without_proxies)


def _skips_token_provider(client: Any) -> bool:
    """Check whether a client has a token provider that is not to be called.

    Only a program's provider is called. In a plan or a flow, a placeholder stands for the token.
    """
    is_program = _job is not None and _job["work"]["kind"] == "program"
    return client._azure_ad_token_provider is not None and not is_program


def _fake_azure_credentials(package: ModuleType) -> None:
    """Make Azure's credentials return made-up tokens for a model, and for all in an offline run."""

    def make_up_token(credential: object, scopes: Sequence[str], method: str) -> Any:
        """Return a made-up token for `method` to return, or None if a real token is needed."""
        is_for_a_model = any(
            model_scope in scope for scope in scopes for model_scope in _MODEL_SCOPES
        )
        is_offline = _job is not None and _job["is_offline"]
        if not (is_for_a_model or is_offline):
            return None
        credentials_module = sys.modules["azure.core.credentials"]
        token_class = (
            credentials_module.AccessToken
            if method == "get_token"
            else credentials_module.AccessTokenInfo
        )
        # Each class of credential stands for a different identity, so it gets a different token.
        return token_class(plain_placeholder(type(credential).__name__), int(time.time()) + 86_400)

    def get_token(original: Function, credential: object, /, *scopes: str, **options: Any) -> Any:
        token = make_up_token(credential, scopes, original.__name__)
        return token or original(credential, *scopes, **options)

    async def get_token_async(
        original: Function, credential: object, /, *scopes: str, **options: Any
    ) -> Any:
        token = make_up_token(credential, scopes, original.__name__)
        return token or await original(credential, *scopes, **options)

    wrapper = get_token_async if package.__name__.endswith(".aio") else get_token
    for name, member in list(vars(package).items()):
        for method in ("get_token", "get_token_info"):
            if isinstance(member, type) and hasattr(member, method):
                around(f"{package.__name__}:{name}.{method}", wrapper)


class IsolatingConsumer(tracer.Consumer):
    """This consumer keeps all code in a worker from real keys and models, even while preloading."""

    model_url = ""

    def on_model_request(self, request: tracer.ModelClientRequest) -> None:
        """Redirect a model client's request to the loopback model at `model_url`."""
        # OPENAI_BASE_URL alone would miss Azure's clients, and any that is given its own URL.
        url = urlsplit(request.url)
        if endpoint := wire.MODEL_PATH.search(url.path):
            path = endpoint[0]
        else:
            path = url.path.removeprefix(urlsplit(self.model_url).path)
        query = f"?{url.query}" if url.query else ""
        request.url = self.model_url + path + query

    def on_dotenv(self, path: str, values: dict[str, str | None]) -> dict[str, str | None]:
        """Return the entries of a `.env` file, with its secrets replaced."""
        return variables.dotenv_entries(values)
