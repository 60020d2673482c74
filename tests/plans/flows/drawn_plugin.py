"""The functions that drawn plans call: every plain parameter type, and every kind of result."""

from typing import Annotated, Optional

from semantic_kernel.functions import kernel_function


class P:
    @kernel_function()
    def upper(self, input: str) -> str:
        return input.upper()

    @kernel_function()
    def tag(self, input: str, prefix: Annotated[str, "put first"]) -> str:
        return prefix + input

    @kernel_function()
    def say(self, text: str) -> str:
        return text

    @kernel_function()
    def split(self, input: str = "a b", by: Optional[str] = None) -> list[str]:  # noqa: UP045
        return input.split(by if by != "None" else None)

    @kernel_function()
    def pair(self, text: str = "$V!", count: int = 2) -> dict[str, object]:
        return {"count": count, "text": text}

    @kernel_function()
    def length(self, input: str = "") -> int:
        return len(input)

    @kernel_function()
    def add(self, input: int, count: int | None = None) -> int:
        return input + (count or 0)

    @kernel_function()
    def scale(self, rate: float = 1, count: int = 0) -> float:
        return rate * count

    @kernel_function()
    def maybe(self, flag: bool, rate: float | None = 0.5) -> float | None:
        return rate if flag else None

    @kernel_function()
    def switch(self, flag: bool | None = None, settings: str = "off") -> bool:
        return bool(flag)

    @kernel_function(name="class")
    async def keyword(self, input: str, metadata: str | None = None) -> str:
        if len(input) % 2:
            raise ValueError(f"odd: {input}")
        return f"{metadata}$V"

    @kernel_function()
    def run(self, function: str = "f"):
        yield from function
