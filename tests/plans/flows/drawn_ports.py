"""drawn_contexts.py, ported."""

from semantic_kernel.functions import KernelArguments, kernel_function


class P:
    @kernel_function
    def upper(self, input: str) -> str:
        return input.upper()

    @kernel_function
    def shout(self, words: str) -> str:
        return f"{words}!"

    @kernel_function
    def tag(self, input: str, prefix: str) -> str:
        return prefix + input

    @kernel_function
    async def greet(self, input: str, userName: str = "$V!") -> str:
        return f"{input} {userName}"

    @kernel_function
    def echo(self, input: str = "echo $v") -> str:
        return input

    @kernel_function
    def note(self, input: str) -> None:
        pass

    @kernel_function
    def blank(self) -> str:
        return ""

    @kernel_function
    def peek(self, text: str = "nothing") -> str:
        return f"<{text}>"

    @kernel_function
    def stash(self, input: str, arguments: KernelArguments) -> None:
        arguments["text"] = f"[{input}]"

    @kernel_function
    def swap(self, input: str) -> str:
        return f"({input})"

    @kernel_function(name="class")
    async def keyword(self, input: str) -> str:
        if len(input) % 2:
            raise ValueError(f"odd: {input}")
        return "$V"
