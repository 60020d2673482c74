"""This is the adapter from release 0.4.7, in which much of the API is renamed."""

from . import since_0_4_6


class Era(since_0_4_6.Era):
    """In this era, names begin with `kernel` and not `sk`, and most coroutines lose `_async`."""

    sdk_word = "kernel"
    async_suffix = ""
    function_class = "semantic_kernel.orchestration.kernel_function:KernelFunction"
