"""This module defines a contract, which is a worker's description of one kernel function."""

from dataclasses import dataclass, field, replace
from typing import Any

# The SDK fills in the parameters with these names itself.
INJECTED_PARAMETERS = ("kernel", "service", "execution_settings", "arguments")

# The old SDK gives every OpenAPI operation these parameters, in place of the operation's own.
GROUPED_ARGUMENTS = ("path_params", "query_params", "headers", "request_body")


@dataclass
class Parameter:
    """A Parameter describes one parameter of a kernel function, as one side's SDK sees it."""

    name: str
    description: str
    # The SDK's own name for the parameter's type.
    type: str
    # The annotation as it was written in the source.
    annotation: str
    # The type to which the SDK converts an argument, or None if the SDK does not convert it.
    converted_to: str | None
    required: bool
    # The default, encoded as in a trace. The SDK gives None both for None and for no default.
    default: Any


@dataclass
class Contract:
    """A Contract describes a kernel function and its parameters, as one side's SDK sees them."""

    name: str
    description: str
    is_prompt: bool
    # Whether the function is an operation from an OpenAPI file.
    is_operation: bool
    may_return_list: bool
    # The message of a `deprecated` decorator.
    deprecated: str | None
    file: str | None
    line: int | None
    parameters: list[Parameter]
    # Whether the function takes a context, which the early SDKs pass in place of arguments.
    takes_context: bool = False
    # On those SDKs, the name of the Python parameter that takes the `input` entry as text, if any.
    text_name: str = ""
    # The lower-case names of the entries that the body reads from its context with no fallback.
    insists_on: list[str] = field(default_factory=list)
    # On those SDKs, whether the body may return nothing, going by its annotation.
    may_return_none: bool = False

    def parameter(self, name: str) -> Parameter | None:
        """Return the parameter with this name, or None if the function has none."""
        return next((parameter for parameter in self.parameters if parameter.name == name), None)

    def as_ported(self, port: "Contract") -> "Contract":
        """Return this old contract with the parameter names and types of its modern `port`.

        A context's entries have no types, ignore case and need no declaration, so the port is the
        only source for those. The old descriptions stay, and so does an old default that differs.
        A contract that takes neither a context nor its input as text is returned unchanged.
        """
        if not (self.takes_context or self.text_name):
            return self
        unmatched = {parameter.name.lower(): parameter for parameter in port.parameters}
        # The old SDK calls the text parameter `input`, whatever the function's own name for it is.
        text_name = self.text_name.lower()
        if text_name and text_name in unmatched and "input" not in unmatched:
            unmatched["input"] = unmatched.pop(text_name)
        parameters = []
        for old in self.parameters:
            if modern := unmatched.pop(old.name, None):
                has_other_default = old.default and old.default != str(modern.default)
                default = old.default if has_other_default else modern.default
                parameters.append(replace(modern, description=old.description, default=default))
            else:
                parameters.append(old)
        if self.takes_context:
            parameters.extend(unmatched.values())
        return replace(self, parameters=parameters)

    @property
    def sees_every_argument(self) -> bool:
        """Check whether undeclared arguments can reach this function, or one that it calls."""
        return self.is_prompt or self.takes_context or self.parameter("arguments") is not None
