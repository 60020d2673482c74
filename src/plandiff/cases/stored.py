"""The JSON files that plandiff keeps beside a case, each with a format number."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from plandiff.errors import UsageError
from plandiff.files import write_atomically

Stored = TypeVar("Stored", bound=BaseModel)

KINDS = ("accepted", "replies")


def beside(case: Path, kind: str) -> Path:
    # The ending stays for anything but .yaml, so that a.yaml and a.yml never share a file.
    return case.with_name(f"{case.name.removesuffix('.yaml')}.{kind}.json")


def read(path: Path, model: type[Stored]) -> Stored:
    newest = model.model_fields["format"].default
    try:
        data = json.loads(path.read_bytes())
        found = data.get("format") if isinstance(data, dict) else None
        if type(found) is not int:
            raise UsageError(
                f"{path}: this is not one of plandiff's files; it has no format number"
            )
        if found > newest:
            raise UsageError(f"{path}: format {found} is newer than this plandiff; upgrade it")
        return model.model_validate(data)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: this is not valid JSON: {error}") from error


def write(path: Path, content: BaseModel) -> None:
    write_atomically(path, content.model_dump_json(indent=2) + "\n")
