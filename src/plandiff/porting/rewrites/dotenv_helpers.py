"""Settings from .env

The `*_settings_from_dot_env` helpers are gone. The same entries are read from the same file with
python-dotenv, which the modern SDK installs.
"""

from functools import partial

import libcst as cst

from plandiff.porting.editor import ByHand, Editor
from plandiff.porting.trees import dotted

_SUFFIX = "_settings_from_dot_env"
# The entries that each gave. Those in brackets might be missing.
_ENTRIES = {
    "openai": "OPENAI_API_KEY [OPENAI_ORG_ID]",
    "bing_search": "BING_API_KEY",
    "google_palm": "GOOGLE_PALM_API_KEY",
    "mongodb_atlas": "MONGODB_ATLAS_CONNECTION_STRING",
    "pinecone": "PINECONE_API_KEY PINECONE_ENVIRONMENT",
    "postgres": "POSTGRES_CONNECTION_STRING",
    "redis": "REDIS_CONNECTION_STRING",
    "weaviate": "[WEAVIATE_API_KEY] WEAVIATE_URL",
}


def _is_known(code: Editor, call: cst.CSTNode) -> bool:
    vendor, is_one, _ = code.values.of(getattr(call, "func", None)).leaf.partition(_SUFFIX)
    return bool(is_one) and vendor in (*_ENTRIES, "azure_openai")


def _helper(code: Editor, call: cst.Call) -> str | None:
    if not _is_known(code, call):
        return None
    vendor, _, form = code.values.of(call.func).leaf.partition(_SUFFIX)
    env = code.fresh("env", "the entries of .env")
    if vendor in _ENTRIES:
        parts = [
            f'{env}.get("{entry[1:-1]}")' if entry[0] == "[" else f'{env}["{entry}"]'
            for entry in _ENTRIES[vendor].split()
        ]
    else:
        named = _azure(code, call, env, is_a_dict=bool(form))
        parts = (
            ["{" + ", ".join(f'"{k}": {v}' for k, v in named.items()) + "}"]
            if form
            else [*named.values()]
        )
    if not any(
        code.values.scope_of(other) is code.values.scope_of(call)
        for other in code.earlier_calls(call, partial(_is_known, code))
    ):
        code.before(f'{env} = {code.name("dotenv.dotenv_values")}(".env")')
    statement = code.statement_of(call)
    targets = statement.targets[0].target if isinstance(statement, cst.Assign) else None
    if parts[2:] and isinstance(targets, cst.Tuple) and len(targets.elements) == len(parts):
        # Three or four would not fit on a line.
        names = [element.value for element in targets.elements]
        for name, part in zip(names[:-1], parts, strict=False):
            code.before(f"{code.text(name)} = {part}")
        code.settled[targets] = code.text(names[-1])
        return parts[-1]
    return ", ".join(parts)


def _azure(code: Editor, call: cst.Call, env: str, *, is_a_dict: bool) -> dict[str, str]:
    given = code.bind(call, "include_deployment include_api_version")
    if any(dotted(flag) not in ("True", "False") for flag in given.values()):
        raise ByHand("read these settings with `dotenv_values`")
    flags = {name: dotted(flag) == "True" for name, flag in given.items()}
    names = "deployment_name", "api_key", "endpoint", "api_version"
    named = {name: f'{env}["AZURE_OPENAI_{name.upper()}"]' for name in names}
    if not flags.get("include_api_version"):
        del named["api_version"]
    if not flags.get("include_deployment", True):
        named["deployment_name"] = f'{env}.get("AZURE_OPENAI_DEPLOYMENT_NAME", "")'
        if is_a_dict:
            del named["deployment_name"]
    return named


def _unpacking(code: Editor, statement: cst.Assign) -> cst.Assign | None:
    """Its value comes first, since that may settle its targets."""
    if not _is_known(code, statement.value):
        return None
    value = code.new(statement.value)
    return statement.with_changes(value=value, targets=[*map(code.new, statement.targets)])


RULES = [(cst.Call, _helper), (cst.Assign, _unpacking)]
