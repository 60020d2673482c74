"""The kernel functions of a recipe site."""

import json

from semantic_kernel import KernelContext
from semantic_kernel.plugin_definition import kernel_function, kernel_function_context_parameter

RECIPES = {"soup": {"leek": 200, "potato": 300}, "scones": {"flour": 250, "butter": 60}}


class Pantry:
    @kernel_function(description="List the ingredients", input_description="A dish")
    @kernel_function_context_parameter(name="guests", description="How many", default_value="2")
    def scale(self, dish: str, context: KernelContext) -> str:
        factor = int(context["guests"]) / 2
        return json.dumps({name: round(grams * factor) for name, grams in RECIPES[dish].items()})

    @kernel_function(description="Add to the shopping list", input_description="An ingredient")
    @kernel_function_context_parameter(name="shop", description="Where to buy it")
    def note(self, item: str, context: KernelContext) -> str:
        with open("shopping.txt", "a") as shopping:
            shopping.write(f"{item} from {context['shop']}\n")
        return f"{item} is on the list"

    @kernel_function(description="Replace an ingredient", input_description="An ingredient")
    @kernel_function_context_parameter(name="diet", description="The diet to keep to")
    def swap(self, item: str, context: KernelContext) -> str:
        return "olive oil" if (item, context["diet"]) == ("butter", "vegan") else item
