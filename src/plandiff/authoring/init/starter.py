"""This module writes the starter case: a small case that passes, and its plugin."""

import os
from pathlib import Path

from plandiff.authoring.init.outcome import Outcome, write_new_file
from plandiff.errors import UsageError

_CASE = """\
# A case is a plan, the plugins that it calls, and the runs to try on both SDKs.
goal: label the input

# The model's reply, as the planner got it. To keep it in a file: plan_file: label.xml
plan: |
  <plan>
    <function.Text-upper/>
    <function.Text-tag prefix="id:"/>
  </plan>

# Each is file.py:Class, module:Class or a folder of prompts. Paths start from this file.
plugins:
  Text: starter_plugin.py:Text

runs:
  - name: a word
    arguments: {input: abc}
    # What the old side must do. The modern side is then held to the old.
    expect: {result: "id:ABC", steps: 2}

  # Uncomment this run to see a difference: the old executor goes on after a step fails.
  # - name: first step times out
  #   arguments: {input: abc}
  #   faults: [{step: 1, raise: TimeoutError}]
"""

_PLUGIN = '''\
"""The starter case's plugin. Both SDKs load this one file."""

from semantic_kernel.functions import kernel_function


class Text:
    @kernel_function(description="Put the text in capitals.")
    def upper(self, input: str) -> str:
        return input.upper()

    @kernel_function(description="Put a prefix before the text.")
    def tag(self, input: str, prefix: str) -> str:
        return prefix + input
'''


def write_starter(output: Path) -> list[Outcome]:
    """Write the starter case and its plugin into `output`, and return an outcome for each file.

    Raise UsageError, before anything is written, if either file exists already.
    """
    files = {output / "starter.yaml": _CASE, output / "starter_plugin.py": _PLUGIN}
    if existing := [path for path in files if os.path.lexists(path)]:
        raise UsageError(f"{existing[0]} exists already; choose another folder with --output")
    for path, text in files.items():
        write_new_file(path, text)
    return [Outcome(f"wrote {path}") for path in files]
