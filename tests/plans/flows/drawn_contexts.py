"""The functions that drawn plans call on releases before 0.9: every way to take and give text."""

from early_sdk import Context, function, parameter


class P:
    @function()
    def upper(self, input: str) -> str:
        return input.upper()

    @function()
    def shout(self, words: str) -> str:
        return f"{words}!"

    @function()
    @parameter("prefix")
    def tag(self, context: Context) -> str:
        return context["prefix"] + context["input"]

    @function()
    @parameter("userName", "$V!")
    async def greet(self, input: str, context: Context) -> str:
        return f"{input} {context['userName']}"

    @function(input_description="what to echo", input_default_value="echo $v")
    def echo(self, input: str) -> str:
        return input

    @function()
    def note(self, input: str) -> None:
        pass

    @function()
    def blank(self) -> str:
        return ""

    @function()
    def peek(self, context: Context) -> str:
        return f"<{context.variables.get('text', 'nothing')}>"

    @function()
    def stash(self, context: Context) -> None:
        context["text"] = f"[{context['input']}]"

    @function()
    def swap(self, context: Context) -> None:
        context.variables.update(f"({context.variables.input})")

    @function(name="class")
    async def keyword(self, input: str) -> str:
        if len(input) % 2:
            raise ValueError(f"odd: {input}")
        return "$V"
