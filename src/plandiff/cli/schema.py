"""This module defines `plandiff schema`, whose JSON Schema lets an editor check a case file."""

from typing import Annotated

import typer


def schema(
    settings: Annotated[
        bool, typer.Option("--settings", help="The schema of plandiff.toml instead.")
    ] = False,
) -> None:
    """Print the JSON Schema of a case, for editors."""
    import json

    from pydantic.json_schema import GenerateJsonSchema

    from plandiff.cases.schema import CaseFile, SettingsFile

    model = SettingsFile if settings else CaseFile
    content = model.model_json_schema()
    typer.echo(json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **content}, indent=2))
