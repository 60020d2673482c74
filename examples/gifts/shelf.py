from semantic_kernel import KernelContext
from semantic_kernel.plugin_definition import kernel_function, kernel_function_context_parameter

GIFTS = {
    "baking": {"a whisk": 8, "a cake tin": 25, "a mixer": 240},
    "hiking": {"a map": 12, "a flask": 30, "a tent": 180},
}


class Shelf:
    @kernel_function(description="Pick the best gift", input_description="A hobby")
    @kernel_function_context_parameter(name="budget", description="In euros", default_value="10")
    def pick(self, hobby: str, context: KernelContext) -> str:
        prices = GIFTS[hobby]
        within = [gift for gift in prices if prices[gift] <= int(context["budget"])]
        return max(within, key=prices.get)
