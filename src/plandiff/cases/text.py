"""Read one of the user's text files, which must be UTF-8 but may have a BOM and any newlines."""

from pathlib import Path

from plandiff import limits
from plandiff.errors import Mistake, MistakesError


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, without a BOM and with every newline as a line feed.

    Raise MistakesError if the file cannot be read, is past the size limit or has another encoding.
    """
    try:
        with path.open("rb") as stream:
            data = stream.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise unreadable(path, 1, f"cannot read the file: {error.strerror}") from error
    if len(data) > limits.FILE_BYTES:
        problem = f"the file is past the limit on size, {limits.FILE_BYTES // 2**20} MiB"
        raise unreadable(path, 1, problem, "Split it into smaller files.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise unreadable(path, line, "the file is not UTF-8 text", "Save it as UTF-8.") from error
    if "\0" in text:
        raise unreadable(path, 1, "the file has NUL bytes, as UTF-16 does", "Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unreadable(file: Path, line: int, problem: str, suggestion: str = "") -> MistakesError:
    """Return the error to raise for a mistake after which the rest of a file cannot be read."""
    return MistakesError([Mistake(file, line, "", problem, suggestion)])
