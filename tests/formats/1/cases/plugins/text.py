from semantic_kernel.functions import kernel_function


class Text:
    @kernel_function(description="Write the text in capitals.")
    def upper(self, input: str) -> str:
        return input.upper()

    @kernel_function(description="Put a prefix before the text.")
    def tag(self, input: str, prefix: str) -> str:
        return prefix + input
