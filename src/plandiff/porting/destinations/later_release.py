"""This destination is a release of the SDK that is later than the modern one.

What it marks and notes is worked out from the two releases' sources, so it needs no change for a
release that is yet to come.
"""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import libcst as cst

from plandiff.environments.api import Api, Member, api_of, last_name
from plandiff.environments.requirements import SDK
from plandiff.environments.type_checker import Script
from plandiff.environments.unpacked import unpack
from plandiff.plans.flows import python_text as py
from plandiff.porting.app import App
from plandiff.porting.destinations.destination import Destination, Rules, default_azure_version
from plandiff.porting.editor import Editor, Rule
from plandiff.porting.rewrites import names, signatures
from plandiff.porting.trees import keywords_of
from plandiff.porting.verify.main import Check

_VERSION_VARIABLE = "AZURE_OPENAI_API_VERSION"
_AZURE_SERVICE = re.compile(r"Azure(ChatCompletion|TextCompletion|TextEmbedding)")
# A release that begins to block something adds an option with such a name, to allow it again.
_OPT_IN = re.compile(r"(^|_)(allow|allowed|enable)_")


class LaterRelease(Destination):
    """A LaterRelease keeps Azure's version, and marks what the release blocks by default."""

    has_rewrites = True

    def rewrite(self, app: App, apply: Callable[[Rules], None]) -> None:
        rules: list[tuple[type, Rule]] = []
        version = default_azure_version(app.api.release)
        if version != default_azure_version(str(self.release)):
            rules.append((cst.Call, partial(_keep_azure_version, version=version)))
        apply([*rules, *signatures.RULES, *names.RULES])  # type: ignore[list-item]

    def checks(self, release: str, scripts: Mapping[Path, Script]) -> list[Check]:
        return [_NewlyBlocked(api_of(unpack(SDK, release)), self._api, str(self.release))]

    def notes(self, scripts: Mapping[Path, Script]) -> list[str]:
        """Return a note that names what the scripts use, and the release has deprecated."""
        deprecated = self._api.deprecated_names()
        used: set[str] = set()
        for script in scripts.values():
            for node in ast.walk(script.tree) if script.tree else ():
                if isinstance(node, ast.ImportFrom) and str(node.module).startswith("semantic_k"):
                    used.update(alias.name for alias in node.names)
                elif isinstance(node, ast.Attribute):
                    used.add(node.attr)
        if found := sorted(used & deprecated):
            return [f"{self.release} has deprecated {', '.join(f'`{name}`' for name in found)}"]
        return []

    @property
    def _api(self) -> Api:
        return api_of(unpack(SDK, str(self.release)))


def _keep_azure_version(editor: Editor, call: cst.Call, version: str) -> cst.CSTNode | None:
    """Give an Azure service the API version that was its default, unless the app sets one."""
    if not _AZURE_SERVICE.fullmatch(editor.values.of(call.func).leaf):
        return None
    is_given = {"api_version", "async_client"} & {*keywords_of(call)}
    if is_given or any(arg.star for arg in call.args) or _VERSION_VARIABLE in editor.app.variables:
        return None
    environ = f"{editor.import_name('os')}.environ"
    code = f"{environ}.get({py.literal(_VERSION_VARIABLE)}, {py.literal(version)})"
    return editor.with_keyword(editor.rewrite(call), "api_version", code)


class _NewlyBlocked:
    """This check finds the calls that have gained an option to allow what used to be allowed."""

    def __init__(self, old: Api, new: Api, release: str) -> None:
        self._old, self._new, self._release = old, new, release

    def probes(self, tree: ast.Module) -> Iterator[ast.expr]:
        return iter(())

    def findings(
        self, tree: ast.Module, types: Mapping[ast.expr, str]
    ) -> Iterator[tuple[int, str]]:
        """Yield a finding for each such call, unless the script uses one of the new options."""
        nodes = [*ast.walk(tree)]
        given = {node.arg for node in nodes if isinstance(node, ast.keyword)}
        imported = {node.name for node in nodes if isinstance(node, ast.alias)}
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            name = last_name(call)
            # A method with a short name, such as `start`, may as well be another package's.
            is_the_sdks = name in imported or name[:1].isupper() or name.count("_") > 1
            options = self._new_options(name) if is_the_sdks else {}
            if options and given.isdisjoint(options):
                owners = " or ".join(sorted(set(options.values())))
                yield (
                    call.lineno,
                    f"{self._release} blocks by default some of what this allowed; give {owners} "
                    f"what it needs of {', '.join(f'`{option}`' for option in options)}",
                )

    def _new_options(self, name: str) -> dict[str, str]:
        """Return the new options of a class or a function, each with the name of what takes it.

        An option of a class that one of the function's parameters takes counts too.
        """
        if name not in self._old.classes and name not in self._old.definitions:
            return {}
        functions = [] if name in self._new.classes else self._new.definitions.get(name, [])
        taken = (each for f in functions for names in f.positional.values() for each in names)
        return {
            option: owner
            for owner in (name, *taken)
            if owner in self._old.classes or owner == name
            for option in sorted(_options_of(self._new, owner) - _options_of(self._old, owner))
            if _OPT_IN.search(option)
        }


def _options_of(api: Api, name: str) -> set[str]:
    """Return the names of a class's fields and of its constructor's or a function's parameters."""
    members = api.members(name)
    fields = {field for field, member in members.items() if _is_a_field(member)}
    functions = [members.get("__init__")] if name in api.classes else api.definitions.get(name, [])
    parameters = (p for f in functions if f for p in (*f.positional, *f.keyword_only))
    return {option for option in (*fields, *parameters) if not option.startswith("_")}


def _is_a_field(member: Member) -> bool:
    return not member.is_callable and "ClassVar" not in member.gives
