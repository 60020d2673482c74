"""Settings from .env

The `*_settings_from_dot_env` helpers are gone. The same entries are read from the same file with
python-dotenv, which the modern SDK installs.
"""

from functools import partial

import libcst as cst

from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of

_HELPER_SUFFIX = "_settings_from_dot_env"
# These are the entries that each vendor's helper returned. An entry in brackets was optional.
_ENTRIES_BY_VENDOR = {
    "openai": "OPENAI_API_KEY [OPENAI_ORG_ID]",
    "astradb": "ASTRADB_APP_TOKEN ASTRADB_ID ASTRADB_REGION ASTRADB_KEYSPACE",
    "azure_cosmos_db": "AZCOSMOS_API AZCOSMOS_CONNSTR",
    "bing_search": "BING_API_KEY",
    "google_palm": "GOOGLE_PALM_API_KEY",
    "mongodb_atlas": "MONGODB_ATLAS_CONNECTION_STRING",
    "pinecone": "PINECONE_API_KEY PINECONE_ENVIRONMENT",
    "postgres": "POSTGRES_CONNECTION_STRING",
    "redis": "REDIS_CONNECTION_STRING",
    "weaviate": "[WEAVIATE_API_KEY] WEAVIATE_URL",
}


def _is_helper_call(editor: Editor, node: cst.CSTNode) -> bool:
    """Check whether a node calls a `*_settings_from_dot_env` helper whose entries are known."""
    function_name = editor.values.of(getattr(node, "func", None)).leaf
    vendor, suffix, _ = function_name.partition(_HELPER_SUFFIX)
    return bool(suffix) and vendor in (*_ENTRIES_BY_VENDOR, "azure_openai")


def _rewrite_helper_call(editor: Editor, call: cst.Call) -> str | None:
    """Rewrite a helper's call into lookups in `env`, which is loaded once in each scope.

    Values that are unpacked into variables get an assignment each, unless nothing reads them.
    """
    if not _is_helper_call(editor, call):
        return None
    values = editor.values
    env = editor.unique_name("env", "the entries of .env")
    lookups = _lookups_for(editor, call, env)
    earlier_calls = editor.earlier_calls(call, partial(_is_helper_call, editor))
    if not any(values.scope_of(other) is values.scope_of(call) for other in earlier_calls):
        editor.insert_before(f'{env} = {editor.import_name("dotenv.dotenv_values")}(".env")')

    statement = editor.standalone_statement(call)
    target = statement.targets[0].target if isinstance(statement, cst.Assign) else None
    if isinstance(target, cst.Tuple) and len(target.elements) == len(lookups):
        pairs = [*zip((element.value for element in target.elements), lookups, strict=True)]
        # The old statement keeps the last value.
        *others, (last, lookup) = [pair for pair in pairs if _is_wanted(editor, pair[0])] or pairs
        for variable, other in others:
            editor.insert_before(f"{editor.new_code(variable)} = {other}")
        editor.overrides[target] = editor.new_code(last)
        return lookup
    return ", ".join(lookups)


def _is_wanted(editor: Editor, variable: cst.BaseExpression) -> bool:
    """Check whether anything may read a variable: it is not `_`, nor a local that is never used."""
    values = editor.values
    if not isinstance(variable, cst.Name):
        return True
    is_local = isinstance(values.scope_of(variable), cst.FunctionDef)
    return variable.value != "_" and (not is_local or bool(values.uses(variable)))


def _lookups_for(editor: Editor, call: cst.Call, env: str) -> list[str]:
    """Return code for each value that a helper returned, reading from the variable named `env`."""
    # Azure's helper has a variant whose name goes on with `_as_dict`.
    vendor, _, variant = editor.values.of(call.func).leaf.partition(_HELPER_SUFFIX)
    if vendor in _ENTRIES_BY_VENDOR:
        return [
            f'{env}.get("{entry[1:-1]}")' if entry.startswith("[") else f'{env}["{entry}"]'
            for entry in _ENTRIES_BY_VENDOR[vendor].split()
        ]
    lookups = _azure_lookups(editor, call, env, is_a_dict=bool(variant))
    if variant:
        return ["{" + ", ".join(f'"{name}": {lookup}' for name, lookup in lookups.items()) + "}"]
    return [*lookups.values()]


def _azure_lookups(editor: Editor, call: cst.Call, env: str, *, is_a_dict: bool) -> dict[str, str]:
    """Return code for each setting that Azure's helper returned, by the setting's name.

    Raise CannotRewrite if a flag that selects the settings is not a literal True or False.
    """
    bound = editor.bind_arguments(call, "include_deployment include_api_version")
    if any(dotted_name_of(flag) not in ("True", "False") for flag in bound.values()):
        raise CannotRewrite("this helper is gone; read these settings with `dotenv_values`")
    flags = {name: dotted_name_of(flag) == "True" for name, flag in bound.items()}
    names = "deployment_name", "api_key", "endpoint", "api_version"
    lookups = {name: f'{env}["AZURE_OPENAI_{name.upper()}"]' for name in names}
    if not flags.get("include_api_version"):
        del lookups["api_version"]
    if not flags.get("include_deployment", True):
        if is_a_dict:
            del lookups["deployment_name"]
        else:
            lookups["deployment_name"] = f'{env}.get("AZURE_OPENAI_DEPLOYMENT_NAME", "")'
    return lookups


def _rewrite_helper_assignment(editor: Editor, statement: cst.Assign) -> cst.Assign | None:
    """Rewrite an assignment from a helper. The value goes first, as it may override the target."""
    if not _is_helper_call(editor, statement.value):
        return None
    value = editor.rewrite(statement.value)
    return statement.with_changes(value=value, targets=[*map(editor.rewrite, statement.targets)])


RULES = [(cst.Call, _rewrite_helper_call), (cst.Assign, _rewrite_helper_assignment)]
