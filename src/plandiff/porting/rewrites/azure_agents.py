"""Azure's hosted agents

The modern SDK brings a later azure-ai-projects, whose `client.agents` keeps threads, messages, runs
and files in groups. A call that has only moved into its group is renamed, and passes its arguments
by name.
"""

import libcst as cst

from plandiff.porting.editor import CannotRewrite, Editor
from plandiff.porting.trees import dotted_name_of, with_keywords_for

# This maps each old method to its group, its new name, and its positional parameters.
_MOVED = {
    "create_thread": "threads create",
    "get_thread": "threads get thread_id",
    "delete_thread": "threads delete thread_id",
    "create_message": "messages create thread_id role content",
    "get_message": "messages get thread_id message_id",
    "create_run": "runs create thread_id agent_id",
    "create_and_process_run": "runs create_and_process thread_id agent_id",
    "get_run": "runs get thread_id run_id",
    "cancel_run": "runs cancel thread_id run_id",
    "upload_file": "files upload",
    "upload_file_and_poll": "files upload_and_poll",
    "delete_file": "files delete file_id",
    "save_file": "files save file_id file_name target_dir",
    "create_vector_store": "vector_stores create",
    "create_vector_store_and_poll": "vector_stores create_and_poll",
    "delete_vector_store": "vector_stores delete vector_store_id",
}
# These gave a page with the items under `data`, and their successors give an iterator.
_LISTINGS = {"list_messages": "messages.list", "list_runs": "runs.list"}


def _rewrite_moved_method(editor: Editor, call: cst.Call) -> cst.CSTNode | None:
    """Rewrite a call such as `client.agents.create_thread()`."""
    func = call.func
    if not (isinstance(func, cst.Attribute) and dotted_name_of(func.value).endswith(".agents")):
        return None
    method = func.attr.value
    if method not in (*_MOVED, *_LISTINGS) or not _uses_hosted_agents(editor):
        return None
    if method in _LISTINGS:
        raise CannotRewrite(
            f"call `agents.{_LISTINGS[method]}(thread_id=...)`, and loop over what it gives "
            "in place of its `data`"
        )
    group, name, *parameters = _MOVED[method].split()
    new = with_keywords_for(editor.rename_method(call, name), parameters)
    grouped = cst.Attribute(editor.rewrite(func.value), cst.Name(group))
    return new.with_changes(func=new.func.with_changes(value=grouped))


def _uses_hosted_agents(editor: Editor) -> bool:
    """Check whether any file of the app imports Azure's client of projects, or the SDK's agent."""
    aliases = (alias for aliases in editor.values.imports.values() for alias in aliases)
    return any(
        dotted_name_of(alias.name) in ("AIProjectClient", "AzureAIAgent") for alias in aliases
    )


RULES = [(cst.Call, _rewrite_moved_method)]
