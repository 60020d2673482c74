"""This module lists every quirk: each way in which an old executor departs from the plan.

The `since_X_Y_Z` modules beside this one say which releases have which quirks.
"""

from plandiff.plans.executors.executor import Attribute, Quirk


def _is_ignored_input(attribute: Attribute) -> bool:
    """Check whether an attribute is an `input` that is empty, or loses to an existing input."""
    if attribute.name != "input":
        return False
    loses_to_existing_input = bool(attribute.holder) and attribute.declared
    return loses_to_existing_input or not attribute.text


def _loses_to_caller(attribute: Attribute) -> bool:
    """Check whether an attribute other than `input` sets a parameter that the caller also set."""
    return attribute.name != "input" and attribute.declared and attribute.holder == "caller"


def _loses_to_variable(attribute: Attribute) -> bool:
    """Check whether an attribute other than `input` sets a parameter that a variable also sets."""
    return attribute.name != "input" and attribute.declared and attribute.holder == "variable"


def _stays_literal(attribute: Attribute) -> bool:
    """Check whether an attribute is `input`, or is undeclared and already has a value."""
    return attribute.name == "input" or (bool(attribute.holder) and not attribute.declared)


SWALLOWED_ERROR = Quirk(
    "swallowed-error",
    "a step failed on both sides; the old plan went on and the modern code stopped",
    "decide whether the later steps should run; if so, catch the error in the flow",
    comment="if this fails, go on with empty text",
    is_event=True,
)
INPUT_IGNORED = Quirk(
    "input-ignored",
    "the old executor dropped a step's `input` attribute",
    "remove the attribute if the step before's text is what the step should get",
    comment="the plan's `input` loses to the input at hand",
    detail="the old executor dropped the step's `input` attribute",
    rule=("error", "Pass the value in a parameter of another name, or take the attribute out."),
    drops=_is_ignored_input,
)
CALLER_OVERRIDES_PLAN = Quirk(
    "caller-overrides-plan",
    "a caller's argument beat the attribute of the same name",
    "rename the caller's argument, or remove the attribute if the caller should win",
    comment="the caller's value beats the plan's",
    detail="the caller's `{name}` beat the step's own attribute",
    rule=("warning", "Take out the attribute or the caller's argument."),
    drops=_loses_to_caller,
)
VARIABLE_OVERRIDES_PLAN = Quirk(
    "variable-overrides-plan",
    "a saved variable beat the attribute of the same name",
    "rename the variable, or write $NAME in the attribute if the variable should win",
    comment="the saved variable beats the plan's value",
    detail="the saved variable `{name}` beat the step's own attribute",
    rule=("error", "Rename the variable."),
    drops=_loses_to_variable,
)
OVER_EXPANDED = Quirk(
    "over-expanded",
    "the old executor expanded part of a longer name, or text that was already expanded",
    "give variables names that do not begin with one another",
    comment="names are replaced inside longer names and expanded text",
    detail="in `{name}`, the old executor expanded more than whole variable names",
)
NON_TEXT_VARIABLE = Quirk(
    "non-text-variable",
    "the old executor failed on a $NAME whose value is not a string",
    "pass the argument as text, or take the flow's behaviour, which does not fail",
    comment="a variable that is not a string raises TypeError",
    is_event=True,
)
UNEXPANDED_VARIABLE = Quirk(
    "unexpanded-variable",
    "a $NAME reached the old function as literal text",
    "decide if the function should get the variable's value; if not, pass the literal text",
    comment="a $NAME here can stay as literal text",
    detail="the old executor left a variable in `{name}` as literal text",
    rule=("error", "Pass the value in a declared parameter other than `input`."),
    leaves_literal=_stays_literal,
)
INPUT_SHADOWED = Quirk(
    "input-shadowed",
    "the old executor took $INPUT from a variable named INPUT, not from the step before",
    "rename that variable or argument",
    comment="$INPUT is a variable named INPUT, if there is one",
    detail="in `{name}`, the old executor took $INPUT from the variable INPUT",
)
STALE_VARIABLE = Quirk(
    "stale-variable",
    "a variable already had a value, and the old executor kept that",
    "save each step's text under a name of its own",
    comment="an earlier value of this variable stays",
    detail="`{variable}` already had a value, and the old executor kept that",
    rule=("error", "Give each value its own name."),
)
OMITTED_AS_NONE = Quirk(
    "omitted-as-none",
    'a parameter that nothing supplied arrived as None or "None"',
    "supply the argument in the plan, or give the parameter a default",
    comment="if nothing supplies it, pass None",
    detail="nothing supplied `{name}`, and the old executor passed None",
    rule=("warning", 'Set it on the step, or make its default "".'),
)
DEFAULT_APPLIED = Quirk(
    "default-applied",
    "the old side passed a parameter's default, so it was coerced or beat the goal",
    "write the default in the parameter's own type, or supply the argument",
    comment="the default is passed as an argument",
    detail="the old executor passed the default of `{name}` as an argument",
)
GOAL_AS_INPUT = Quirk(
    "goal-as-input",
    "the input was empty, and the old executor put the goal in its place",
    "give the step an input that is not empty, or have the flow pass the goal",
    comment="an empty input becomes the goal",
    detail="the input was empty, and the old executor put the goal in its place",
)
SKIPPED_STEP = Quirk(
    "skipped-step",
    "an unknown step was allowed, and on the old side it blanked the next input",
    "remove the step from the plan, or register its function",
    comment="an unknown step stood here, and blanks the input",
    detail="the unknown step before it blanked the input on the old side",
    rule=("warning", "Correct the name, or take the step out."),
)
LIST_AS_TEXT = Quirk(
    "list-as-text",
    "a list became its first item on one side and all items on the other",
    "return the text that the next step needs, instead of a list",
    comment="a list counts as its first item",
)
ARGUMENT_COERCION = Quirk(
    "argument-coercion",
    "the same argument was converted differently, or on one side only",
    "a flow cannot mend this: annotate the parameter as str and convert it in the body",
    comment="a dict from the caller is converted whole",
    is_fully_preservable=False,
)
REQUEST_CHANGED = Quirk(
    "request-changed",
    "a request differs in its method, URL, query, body or a header that your code set",
    "have the modern side send the same; if it does not matter, add a `compare` rule",
    comment="an operation's parameters go by name, not in groups",
    is_fully_preservable=False,
)
INPUT_PASSED_ON = Quirk(
    "input-passed-on",
    "a step returned nothing, so on the old side its input went on",
    "have the modern function return its input",
    comment="if a step gives no text, its input goes on",
)
NAME_CASE = Quirk(
    "name-case",
    "the old context took names that differ only in case for one name",
    "spell each variable, attribute and parameter one way",
    comment="names are in lower case, and an entry of None is no entry",
    detail="for `{name}`, the old context also took a name in another case",
)
FUNCTION_CASE = Quirk(
    "function-case",
    "the old kernel found a function whose name the plan has in another case",
    "spell the name in the plan as it is registered",
    comment="the plan has a function's name in another case",
    is_event=True,
)
INPUT_BY_POSITION = Quirk(
    "input-by-position",
    "the old SDK gave the input to a body's first parameter, whatever its name",
    "call that parameter `input` in the modern function",
    comment="the first parameter gets the input, whatever its name",
    detail="the old body got the input as `{name}`, and the modern SDK passes it only as `input`",
)
CONTEXT_WRITE = Quirk(
    "context-write",
    "an old body wrote a variable into its context, and a later step got that",
    "return the value, or write it to `arguments` in the modern function and use --preserve",
    comment="what the body writes to its arguments is saved in place of its text",
    detail="`{name}` came from `{variable}`, which an earlier body wrote into its context",
)
UNKNOWN_STEP = Quirk(
    "unknown-step",
    "an unknown step was allowed, and the old executor failed when it got there",
    "remove the step from the plan, or register its function",
    comment="an unknown step stood here, and the executor failed on it",
    rule=("error", "Correct the name, or take the step out."),
    is_event=True,
)
ARGUMENTS_IGNORED = Quirk(
    "arguments-ignored",
    "the basic planner takes no arguments, so the caller's never reached a step",
    "put the value into the plan's `args`, or leave it out of `arguments`",
    comment="the caller's arguments are not used",
    detail="the basic planner never passed the caller's `{name}`",
)
STICKY_ARGUMENTS = Quirk(
    "sticky-arguments",
    "the basic planner passed an earlier step's argument to a later step too",
    "give each step all its `args`",
    comment="a step's arguments stay for the steps after it",
    detail="`{name}` was still there from an earlier step",
)
LATE_LOOKUP = Quirk(
    "late-lookup",
    "the basic planner ran the steps before an unknown one, where the flow runs none",
    "correct the name, or register its function",
    comment="an unknown step stood here, and was found out only now",
    is_event=True,
)
GARBLED_TEXT = Quirk(
    "garbled-text",
    "the basic planner read the UTF-8 of its plan as Latin-1",
    "take the flow's behaviour, which leaves the text as it is",
    comment="text that is not ASCII is garbled",
    detail="the basic planner garbled the text of `{name}`",
)
VALUES_AS_TEXT = Quirk(
    "values-as-text",
    "the action planner made each parameter text, and dropped one that was false, 0 or empty",
    "take the flow's behaviour, which passes each value as the plan has it",
    comment="each parameter is text, and one that is false, 0 or empty is left out",
    detail="the action planner made `{name}` text, or dropped it",
)
CALLER_REPLACES_PLAN = Quirk(
    "caller-replaces-plan",
    "given any argument, the action plan dropped all of its own parameters",
    "invoke it with no arguments, or pass them all",
    comment="any argument of the caller's displaces all of the plan's",
    detail="the caller gave arguments, so the plan's own `{name}` was dropped",
)
DEFAULT_REQUIRED = Quirk(
    "default-required",
    "the old SDK insisted on a parameter that has a default, so the call failed",
    "take the flow's behaviour, which uses the default",
    comment="a parameter is required although it has a default",
    detail="nothing supplied `{name}`, and the old SDK required it despite its default",
)
