from semantic_kernel.functions import kernel_function


class Triage:
    def __init__(self, kernel):
        self.kernel = kernel

    @kernel_function
    async def topic(self, input: str) -> str:
        reply = await self.kernel.invoke(
            plugin_name="Writer", function_name="classify", input=input
        )
        return str(reply).strip(" .").lower()
