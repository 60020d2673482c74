"""Rewriting one file, with no project around it."""

from functools import cache
from pathlib import Path

from plandiff.environments.api import Api, api_of
from plandiff.environments.cache import site_packages_of
from plandiff.environments.history import ReleaseBehavior
from plandiff.environments.interpreters import Recipe, prepare
from plandiff.environments.requirements import SDK, published_as
from plandiff.environments.unpacked import unpack
from plandiff.porting import rewrites
from plandiff.porting.app import App
from plandiff.porting.destinations.agent_framework import AgentFramework
from plandiff.porting.editor import Editor
from plandiff.porting.receivers import ReceiverKinds
from plandiff.porting.sdk_names import SdkNames
from plandiff.porting.sources import Source
from plandiff.porting.values import Values


@cache
def modern_names():
    return SdkNames(site_packages_of(*prepare([Recipe("modern")], print)))


@cache
def framework_names():
    recipe = AgentFramework("agent-framework").recipe
    return SdkNames(site_packages_of(*prepare([recipe], print)))


def rewritten(code, release, name="app.py"):
    """Text for text, and bytes for bytes."""
    source = Source(Path("/nowhere", name), code.encode() if isinstance(code, str) else code)
    releases = published_as(release), Recipe("modern").shipped_sdk
    signatures = [api_of(unpack(SDK, each)) for each in releases]
    app = App(Values([source]), ReleaseBehavior(release), modern_names(), *signatures)
    content = source.content_with(Editor(app, source, rewrites.rules()).run())
    return content.decode() if isinstance(code, str) else content


def carried_over(code):
    """Code on the modern SDK, as it is rewritten for Agent Framework."""
    destination, release = AgentFramework("agent-framework"), str(Recipe("modern").shipped_sdk)
    values = destination.resolve([Source(Path("/nowhere/app.py"), code.encode())], ReceiverKinds())
    api = api_of(unpack(SDK, release))
    app, texts = App(values, ReleaseBehavior(release), framework_names(), api, Api()), []

    def apply(rules):
        app.new_modules.clear()
        texts[:] = Editor(app, values.sources[0], rules).run()

    destination.rewrite(app, apply)
    return "".join(texts)
