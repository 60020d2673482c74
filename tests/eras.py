"""An app's plugins in the style of each era, and a worker for each release that tests run on.

PLANDIFF_RELEASES names others, separated by spaces.
"""

import os
import shutil
from pathlib import Path

import pytest
from packaging.version import Version

from plandiff.runtime.pool import EnvironmentOptions, Pool

RELEASES = os.environ.get("PLANDIFF_RELEASES", "").split() or [
    pytest.param("0.3.15", marks=pytest.mark.sweep),
    # The tutorial's app needs this one anyway.
    "0.5.1",
    pytest.param("0.9.1b1", marks=pytest.mark.sweep),
]

EARLY = """
    from early_sdk import Context, function, parameter

    class Shop:
        def __init__(self, mark=""):
            self.mark = mark

        @function(description="Put the text in capitals.")
        def upper(self, input: str) -> str:
            return input.upper() + self.mark

        @function(description="Work out a price.")
        @parameter("unitCount", "1")
        def price(self, context: Context) -> str:
            return f"{context['input']} costs {int(context['unitCount']) * 3}"

        @function(description="Refuse.")
        def refuse(self, input: str) -> str:
            raise ValueError("refused")
"""
TYPED = """
    from semantic_kernel.functions import kernel_function

    class Shop:
        def __init__(self, mark=""):
            self.mark = mark

        @kernel_function(description="Put the text in capitals.")
        def upper(self, input: str) -> str:
            return input.upper() + self.mark

        @kernel_function(description="Work out a price.")
        def price(self, input: str, unitCount: int = 1) -> str:
            return f"{input} costs {unitCount * 3}"

        @kernel_function(description="Refuse.")
        def refuse(self, input: str) -> str:
            raise ValueError("refused")
"""
PLUGINS = 'plugins: {Shop: {old: "old.py:Shop", modern: "typed.py:Shop"}}'


def is_before(release, other):
    return Version(release).release < Version(other).release


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def pool(release):
    with Pool(EnvironmentOptions(sdk={"old": release}), print) as warm:
        yield warm


@pytest.fixture
def app(folder, release):
    """A folder with the plugin for each side. `spelt` puts a text's names as the release wants."""
    shutil.copy(Path(__file__).with_name("early_sdk.py"), folder.path)
    folder.write("old.py", EARLY if is_before(release, "0.9") else TYPED)
    folder.write("typed.py", TYPED)
    folder.spelt = lambda text: text.replace("::", "." if is_before(release, "0.9.3") else "-")
    return folder


@pytest.fixture
def early_app(app, release):
    if not is_before(release, "0.9"):
        pytest.skip("its functions take no context")
    return app
