"""Divide a project into services, each with its own release, and find the files that each one uses.

A service is a folder whose files declare the SDK, together with the code below it. Only the code
that is connected to the SDK by imports is ever parsed, which keeps a large project quick.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from plandiff.environments import pins
from plandiff.environments.pins import Pin
from plandiff.environments.type_checker import Script
from plandiff.porting.values import SDK
from plandiff.worker.ownership import SUCCESSORS

_IMPORT = re.compile(
    r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|(?:.*\\\n)*.*)"
)
# An earlier port may have left code that names only a successor, or nothing but a mark.
_SPEAKS_OF_SDK = re.compile(
    "|".join(["kernel", *SUCCESSORS.values(), r"TODO\(port\)"]), re.IGNORECASE
)
_OTHER_LANGUAGES = (".cs", ".csproj", ".fs", ".java", ".kt", ".ts", ".tsx", ".js", ".go")


@dataclass
class Service:
    """A Service is a part of a project that is installed by itself, with one release of the SDK."""

    folder: Path
    pin: Pin | None
    # This is the code that uses the SDK, or that may be handed one of its objects.
    scripts: dict[Path, Script] = field(default_factory=dict)
    # These files seem to use the SDK, but cannot be read. Each has the reason.
    unreadable: dict[Path, str] = field(default_factory=dict)
    # These are the files that name the service's packages, other than its notebooks.
    declarations: list[Path] = field(default_factory=list)

    def sdk_scripts(self) -> dict[Path, Script]:
        """Return the scripts that name the SDK themselves."""
        return {path: script for path, script in self.scripts.items() if SDK in script.text}

    def import_roots(self, others: Iterable[Path]) -> list[Path]:
        """Return the folders that the service's imports may start from, with `others` first."""
        folders = {
            next(folder for folder in path.parents if not (folder / "__init__.py").exists())
            for path in self.scripts
        }
        roots = dict.fromkeys([*others, self.folder, *sorted(folders)])
        # A module of the app that has the SDK's name cannot be what `import` finds.
        return [
            root
            for root in roots
            if not any(root.glob(f"{SDK}.py")) and not any(root.glob(f"{SDK}/__init__.py"))
        ]


def find_services(
    files: Sequence[Path], root: Path, before_port: Callable[[Path], Path]
) -> list[Service]:
    """Return the services among a project's files, sorted by folder.

    `before_port` maps a path to its copy from before any earlier port, which has the old pins.
    """

    def old_pin(find: Callable[[Path], Pin | None], path: Path) -> Pin | None:
        """Return the pin that `find` reads at a path, with its source in the working tree."""
        if not (before_port(path).exists() and (pin := find(before_port(path)))):
            return find(path) if not before_port(path).exists() else None
        if pin.source.is_relative_to(before_port(root)):
            return pin._replace(source=root / pin.source.relative_to(before_port(root)))
        return pin

    pinned = {
        folder: Service(folder, pin, declarations=pins.declaration_files(folder))
        for folder in sorted(
            {pins.folder_declared_by(file) for file in files if pins.is_declaration(file)}
        )
        if (pin := old_pin(pins.pin_in_folder, folder))
    }
    rest = Service(root, None, declarations=pins.declaration_files(root))
    for file in files:
        if file.suffix.lower() in (".py", ".ipynb"):
            _read_into(
                next((pinned[folder] for folder in file.parents if folder in pinned), rest), file
            )

    unclaimed = dict(rest.scripts)
    for service in pinned.values():
        service.scripts = _connected(service.scripts, unclaimed)
        rest.scripts = {
            path: script for path, script in rest.scripts.items() if path not in service.scripts
        }
    rest.scripts = _connected(rest.scripts, {})
    services = list(pinned.values())
    if rest.sdk_scripts() or rest.unreadable:
        rest.pin = old_pin(pins.only_pin_below, root)
        # A folder such as `deploy` holds the pins for the code around it, and is no service itself.
        if rest.pin and (holder := pinned.get(pins.folder_declared_by(rest.pin.source))):
            services.remove(holder)
            rest.declarations = [*holder.declarations, *rest.declarations]
        services.append(rest)
    split = (
        part
        for service in services
        for part in _split_by_notebook(service, lambda path: old_pin(pins.pin_in_file, path))
    )
    return sorted(split, key=lambda service: service.folder)


def _read_into(service: Service, file: Path) -> None:
    """Add a file to a service's scripts, or to its unreadable files if it may use the SDK."""
    content = b""
    try:
        content = file.read_bytes()
        service.scripts[file] = Script(file, content)
    except OSError as error:
        service.unreadable[file] = f"it cannot be read: {error.strerror}"
    except ValueError as error:
        if SDK.encode() in content.replace(b"\0", b""):
            is_notebook = file.suffix.lower() == ".ipynb"
            reason = "Jupyter has to save it again" if is_notebook else f"it is not text: {error}"
            service.unreadable[file] = reason


def _connected(own: Mapping[Path, Script], shared: Mapping[Path, Script]) -> dict[Path, Script]:
    """Return the scripts that speak of a kernel, all that import those, and all that these import.

    An import is matched by a module's last name alone, which can only connect too much. It leads
    into `shared` only if `own` has no such module.
    """
    scripts = {**shared, **own}
    modules = {**_by_module_name(shared), **_by_module_name(own)}
    imported: dict[Path, set[Path]] = {}
    importers = defaultdict(set)
    for path, script in scripts.items():
        names = re.findall(r"\w+", " ".join(map(" ".join, _IMPORT.findall(script.text))))
        imported[path] = {module for name in names for module in modules.get(name, ())}
        # `from . import name` names no module, and may take the name from the package's own file.
        imported[path] |= {path.with_name("__init__.py")} & scripts.keys()
        if path in own:
            for module in imported[path]:
                importers[module].add(path)
    seeds = [path for path, script in own.items() if _SPEAKS_OF_SDK.search(script.text)]
    connected = _closure(_closure(seeds, importers), imported)
    return {path: scripts[path] for path in sorted(connected)}


def _by_module_name(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """Return the Python files by the last name under which each is imported."""
    by_name = defaultdict(list)
    for path in paths:
        if path.suffix == ".py":
            by_name[path.parent.name if path.stem == "__init__" else path.stem].append(path)
    return by_name


def _closure(start: Iterable[Path], edges: Mapping[Path, set[Path]]) -> set[Path]:
    """Return the paths that can be reached from `start`, with those of `start` itself."""
    reached, pending = set(), list(start)
    while pending:
        if (path := pending.pop()) not in reached:
            reached.add(path)
            pending += edges.get(path, ())
    return reached


def _split_by_notebook(service: Service, pin_of: Callable[[Path], Pin | None]) -> Iterator[Service]:
    """Yield a service, and one more for each other release that its notebooks install."""
    by_release: dict[str, Service] = {}
    for path in [path for path in service.scripts if path.suffix.lower() == ".ipynb"]:
        if (pin := pin_of(path)) and pin.release:
            by_release.setdefault(pin.release, Service(path.parent, pin)).scripts[path] = (
                service.scripts[path]
            )
    if len(by_release) == 1 and not (service.pin and service.pin.release):
        service.pin = next(iter(by_release.values())).pin
    for release, other in by_release.items():
        if not (service.pin and service.pin.release == release):
            service.scripts = {
                path: script
                for path, script in service.scripts.items()
                if path not in other.scripts
            }
            yield other
    if service.pin or service.sdk_scripts() or service.unreadable:
        yield service


def prompt_files_of(
    service: Service, services: Sequence[Service], files: Collection[Path]
) -> list[Path]:
    """Return the files that may be a service's prompts, and are not those of some other program.

    A prompt belongs to the code that is nearest to it. If other code is as near, or the file is
    YAML, which many tools use, the service's code also has to name it or one of its folders.
    """
    own_code = service.sdk_scripts()
    other_code = [file for file in files if file.suffix in _OTHER_LANGUAGES]
    other_code += [
        path for other in services if other is not service for path in other.sdk_scripts()
    ]
    own_folders, other_folders = (
        {folder for path in code for folder in path.parents} for code in (own_code, other_code)
    )
    words = {
        word for script in service.scripts.values() for word in re.findall(r"[\w-]+", script.text)
    }
    prompts = []
    for file in files:
        is_yaml = file.suffix in (".yaml", ".yml")
        if not (
            is_yaml
            or (
                file.name in ("skprompt.txt", "config.json")
                and file.with_name("skprompt.txt").is_file()
            )
        ):
            continue
        nearest = next(
            (folder for folder in file.parents if folder in own_folders or folder in other_folders),
            None,
        )
        if nearest not in own_folders:
            continue
        is_named = not words.isdisjoint(
            [file.stem if is_yaml else "", *(folder.name for folder in file.parents[:3])]
        )
        if is_named or not (
            is_yaml or (nearest in other_folders and not file.is_relative_to(service.folder))
        ):
            prompts.append(file)
    return sorted(prompts)
