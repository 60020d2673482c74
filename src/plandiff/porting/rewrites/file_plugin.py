"""The plugin for files

The modern SDK has no plugin that reads and writes files, so the app gets a small one with the same
two functions.
"""

import libcst as cst

from plandiff.porting.editor import Editor
from plandiff.porting.modules import import_helper

_MODULE = '''\
"""Let a kernel read and write files."""

from pathlib import Path
from typing import Annotated

from semantic_kernel.functions import kernel_function


class FileIOPlugin:
    @kernel_function(name="readAsync", description="Read a file")
    async def read(self, input: Annotated[str, "Path of the source file"]) -> str:
        return Path(input).read_text(encoding="utf-8")

    @kernel_function(name="writeAsync", description="Write a file")
    async def write(
        self, path: Annotated[str, "Destination path"], content: Annotated[str, "File content"]
    ) -> None:
        if not (path and content):
            raise ValueError("Path and content are required")
        Path(path).write_text(content, encoding="utf-8")
'''


def _rewrite_plugin(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite `FileIOSkill()` or `FileIOPlugin()` into the app's own plugin."""
    name = editor.values.of(call.func).leaf
    if name not in ("FileIOSkill", "FileIOPlugin") or not editor.api.has_context:
        return None
    return f"{import_helper(editor, 'file_plugin', _MODULE, 'FileIOPlugin')}()"


RULES = [(cst.Call, _rewrite_plugin)]
