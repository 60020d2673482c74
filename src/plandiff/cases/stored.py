"""Read and write plandiff's own JSON files, each of which has a format number.

These are the files beside a case, and JSON reports.
"""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from plandiff.errors import UsageError
from plandiff.files import write_atomically

Stored = TypeVar("Stored", bound=BaseModel)

# A case may have files of accepted differences, of recorded replies, and of its app's call sites.
KINDS = ("accepted", "replies", "calls")
_HOW_TO_RESTORE = (
    "This should be a file that plandiff wrote. If it was edited or merged by hand, "
    "restore it from version control, or delete it and have plandiff write it again."
)


def path_beside(case_file: Path, kind: str) -> Path:
    """Return the path NAME.KIND.json beside the case file NAME.yaml, for one of the `KINDS`."""
    # Any suffix but .yaml is kept, so that a.yaml and a.yml never share a file.
    return case_file.with_name(f"{case_file.name.removesuffix('.yaml')}.{kind}.json")


def read(path: Path, model: type[Stored]) -> Stored:
    """Return the content of a JSON file as an instance of `model`.

    Raise UsageError if the file is unreadable or invalid, or if its `format` is missing or is
    higher than the default of the model's `format`.
    """
    newest_format = model.model_fields["format"].default
    try:
        data = json.loads(path.read_bytes())
        file_format = data.get("format") if isinstance(data, dict) else None
        # `isinstance` would take true for a format number.
        if type(file_format) is not int:
            raise UsageError(
                f"{path}: this is not one of plandiff's files; it has no format number"
            )
        if file_format > newest_format:
            raise UsageError(
                f"{path}: format {file_format} is newer than this plandiff; upgrade it"
            )
        return model.model_validate(data)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path}: {key}: {first['msg']}\n    {_HOW_TO_RESTORE}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path}: this is not valid JSON: {error}\n    {_HOW_TO_RESTORE}"
        ) from error


def write(path: Path, content: BaseModel) -> None:
    """Replace the file at `path` atomically with `content`, as indented JSON."""
    write_atomically(path, content.model_dump_json(indent=2) + "\n")
