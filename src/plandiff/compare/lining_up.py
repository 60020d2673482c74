"""This module lines up a program on a successor with the same program on the SDK.

A successor has no kernel functions. It has tools, plain Python functions, and turns, each of which
is one question to the model. A turn takes the name of the old prompt that asked the same question.
Any other turn is dissolved, which means that its calls and requests take its place, as those of an
agent of the SDK always have. An old function that has become plain Python is dissolved too.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from plandiff import chats
from plandiff.cases.model_settings import AZURE_VERSION_WITH_TOOLS, is_too_old_for_successors
from plandiff.compare.differences import Difference
from plandiff.compare.evidence import calls_of
from plandiff.trace import BlindSpot, Call, Request, Trace, canonical

_Owner = Trace | Call


def line_up(old: Trace, modern: Trace) -> tuple[Trace, Trace]:
    """Return copies of the traces whose steps correspond, or the traces if no successor was used.

    The copies are what a report shows, so every request in them is still as it was sent.
    """
    if modern.successor is None:
        return old, modern
    old, modern = old.model_copy(deep=True), modern.model_copy(deep=True)
    old_names = _old_names(old, modern)
    for call in modern.walk():
        if call.is_turn:
            modern.events.append({"turn": call.function, "requests": len(call.requests)})
        else:
            call.function = old_names.get(call.function, call.function)
    _move_template_calls_out(old)
    prompts = _prompts_by_turn(old, modern, old_names)
    for turn in modern.walk():
        if turn.number in prompts:
            turn.function = prompts[turn.number].function

    def is_spare_turn(call: Call, parent: _Owner) -> bool:
        """Check for a turn that is no prompt's, or whose prompt has become the tool around it."""
        is_in_its_tool = isinstance(parent, Call) and parent.function == call.function
        return call.is_turn and (call.number not in prompts or is_in_its_tool)

    _dissolve(modern, is_spare_turn)
    plain = _plain_functions(old, modern)
    _dissolve(old, lambda call, _: call.function in plain)
    for name in plain:
        detail = f"calls {name} as a plain function, whose arguments and result are not compared"
        modern.blind_spots.append(BlindSpot(kind="call", detail=detail))
    return old, modern


def _old_names(old: Trace, modern: Trace) -> dict[str, str]:
    """Return the old name of each tool that the modern side offers or calls by another name."""
    old_names, modern_names = (
        chats.tool_names(trace.all_requests())
        | {call.function for call in trace.walk() if not call.is_turn}
        for trace in (old, modern)
    )
    return chats.old_names_of(modern_names, old_names) | _renamed_offers(old, modern)


def _renamed_offers(old: Trace, modern: Trace) -> dict[str, str]:
    """Return the old name of each tool that the modern side offers the model by another name."""
    return chats.old_names_of(*(chats.tool_names(t.all_requests()) for t in (modern, old)))


def renamed_tools(old: Trace, modern: Trace) -> Iterator[Difference]:
    """Yield a difference for each renamed tool, which is otherwise compared under its old name."""
    if modern.successor is None:
        return
    for name, former in _renamed_offers(old, modern).items():
        yield Difference(field="settings", old={"tool": former}, modern={"tool": name})


def _move_template_calls_out(owner: _Owner) -> None:
    """Put the calls that a prompt's template made before that prompt, where plain code has them."""
    siblings = calls_of(owner)
    for call in [*siblings]:
        _move_template_calls_out(call)
        if call.is_prompt and call.calls and not any(r.called_a_tool for r in call.requests):
            index = next(index for index, other in enumerate(siblings) if other is call)
            siblings[index:index] = call.calls
            call.after, call.calls = [*call.after, *(inner.number for inner in call.calls)], []


def _prompts_by_turn(old: Trace, modern: Trace, old_names: Mapping[str, str]) -> dict[int, Call]:
    """Return the old prompt that corresponds to each turn, by the turn's number, where one does.

    Equal requests are paired first, and the rest in the order in which they were sent.
    """

    def chats_of(trace: Trace) -> list[tuple[Request, _Owner]]:
        """Return each request for a reply, with what made it, in the order of sending."""
        owners: list[_Owner] = [trace, *trace.walk()]
        made = [(r, owner) for owner in owners for r in owner.requests if r.kind != "embeddings"]
        return sorted(made, key=lambda pair: pair[0].number)

    def key_of(request: Request) -> str:
        return canonical(chats.in_common_form(request, old_names).messages)

    old_chats, modern_chats = chats_of(old), chats_of(modern)
    by_key: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, (request, _) in enumerate(old_chats):
        by_key[key_of(request)].append(index)
    twins = {}
    for index, (request, _) in enumerate(modern_chats):
        if candidates := by_key[key_of(request)]:
            twins[index] = candidates.popleft()
    old_rest = sorted(index for candidates in by_key.values() for index in candidates)
    modern_rest = [index for index in range(len(modern_chats)) if index not in twins]
    twins |= zip(modern_rest, old_rest, strict=False)

    prompts = {}
    for modern_index, old_index in twins.items():
        (old_request, prompt), (request, turn) = old_chats[old_index], modern_chats[modern_index]
        are_first = old_request is prompt.requests[0] and request is turn.requests[0]
        match prompt, turn:
            case Call(is_prompt=True), Call(is_turn=True) if are_first:
                prompts[turn.number] = prompt
    return prompts


def _plain_functions(old: Trace, modern: Trace) -> list[str]:
    """Return the old functions that the modern side calls just as often, but not as tools.

    A function that was stubbed, or that failed, is not among them, since it has to be traced.
    """
    traced = {call.function for call in modern.walk()}
    old_calls = [call for call in old.walk() if call.python_name and call.function not in traced]
    old_counts = Counter(call.python_name for call in old_calls)
    counts = Counter(modern.functions_started)
    counts.subtract(call.python_name for call in modern.walk() if not call.stubbed)
    must_be_traced = {call.function for call in old_calls if call.stubbed or call.error}
    return sorted(
        {c.function for c in old_calls if counts[c.python_name] == old_counts[c.python_name]}
        - must_be_traced
    )


def _dissolve(trace: Trace, is_dissolved: Callable[[Call, _Owner], bool]) -> None:
    """Replace some of a trace's calls with the calls and the requests inside them, in place."""
    # Whatever waited for a dissolved call has waited for these instead.
    stand_ins: dict[int, list[int]] = {}

    def dissolve_inside(owner: _Owner) -> None:
        kept = []
        for call in calls_of(owner):
            dissolve_inside(call)
            if is_dissolved(call, owner):
                stand_ins[call.number] = [*call.after, *(inner.number for inner in call.calls)]
                kept += call.calls
                owner.requests += call.requests
                owner.http += call.http
            else:
                kept.append(call)
        calls_of(owner)[:] = kept

    dissolve_inside(trace)
    for number in sorted(stand_ins):
        stand_ins[number] = _replaced(stand_ins[number], stand_ins)
    owners: list[_Owner] = [trace, *trace.walk()]
    for owner in owners:
        owner.requests.sort(key=lambda request: request.number)
        owner.http.sort(key=lambda sent: sent.number)
        for call in calls_of(owner):
            call.after = _replaced(call.after, stand_ins)
        for sent in owner.http:
            sent.waited_for = _replaced(sent.waited_for, stand_ins)
            sent.name_earlier_calls(calls_of(owner))


def _replaced(numbers: list[int], stand_ins: Mapping[int, list[int]]) -> list[int]:
    return sorted({other for number in numbers for other in stand_ins.get(number, [number])})


def in_common_terms(old: Trace, modern: Trace) -> tuple[Trace, Trace]:
    """Return copies of the traces with their requests in the common form of `chats`.

    The traces are returned as they are if both sides use the SDK, and neither has changed its API.
    """
    old_kinds, kinds = ({request.kind for request in t.all_requests()} for t in (old, modern))
    if modern.successor is None and chats.RESPONSES not in kinds - old_kinds:
        return old, modern
    versions = {request.settings.get("api-version") for request in modern.all_requests()}
    convert = partial(
        _common_request,
        old_names=_renamed_offers(old, modern) if modern.successor else {},
        has_changed_api=chats.RESPONSES in kinds ^ old_kinds,
        is_upgraded=versions - {None} == {AZURE_VERSION_WITH_TOOLS},
    )

    def converted(owner: Any) -> Any:
        inner = [*map(converted, calls_of(owner))]
        update = {"steps" if isinstance(owner, Trace) else "calls": inner}
        return owner.model_copy(update=update | {"requests": [*map(convert, owner.requests)]})

    return converted(old), converted(modern)


def _common_request(
    request: Request, old_names: Mapping[str, str], has_changed_api: bool, is_upgraded: bool
) -> Request:
    """Return a request in the common form, without what Azure makes a side change on the way."""
    common = chats.in_common_form(request, old_names)
    if common is request or "api-version" not in common.settings:
        return common
    if has_changed_api:
        # Azure serves the Responses API below another path, and with versions of its own.
        common.settings["api-version"] = "any"
        if common.destination:
            address = common.destination["address"].removesuffix("/v1")
            common.destination = common.destination | {"address": address}
    elif is_upgraded and is_too_old_for_successors(common.settings["api-version"]):
        common.settings["api-version"] = AZURE_VERSION_WITH_TOOLS
    return common
