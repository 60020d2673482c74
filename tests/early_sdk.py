"""The decorators and the context of a release before 0.9, whichever is installed.

It is on the path of the old side's plugins in tests.
"""

import semantic_kernel

try:
    from semantic_kernel import plugin_definition as definition
except ImportError:
    from semantic_kernel import skill_definition as definition

_PREFIX = "sk" if hasattr(definition, "sk_function") else "kernel"
Context = getattr(semantic_kernel, "SKContext", None) or semantic_kernel.KernelContext
function = getattr(definition, f"{_PREFIX}_function")


def parameter(name, default=""):
    mark = getattr(definition, f"{_PREFIX}_function_context_parameter")
    return mark(name=name, description=name, default_value=default)
