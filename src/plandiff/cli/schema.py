"""`plandiff schema`: the JSON Schema that lets an editor complete and check a case."""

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

    content = (SettingsFile if settings else CaseFile).model_json_schema()
    typer.echo(json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **content}, indent=2))
