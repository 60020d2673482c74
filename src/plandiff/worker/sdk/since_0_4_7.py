"""Names begin with `kernel` and not `sk`, and most coroutines lose their `_async`."""

from . import since_0_4_6


class Era(since_0_4_6.Era):
    prefix, suffix = "kernel", ""
    function_class = "semantic_kernel.orchestration.kernel_function:KernelFunction"
