from semantic_kernel.functions import kernel_function

IN_STOCK = {"A-17", "B-20"}


class Orders:
    @kernel_function(description="List the SKUs in an order.")
    def skus(self, input: str) -> list[str]:
        return input.upper().split()

    @kernel_function(description="Reserve the SKUs, which are separated by commas.")
    def reserve(self, input: str) -> str:
        if not IN_STOCK.issuperset(input.split(",")):
            raise ValueError("out of stock")
        return f"reserved {input}"


class Mail:
    @kernel_function(description="Send a confirmation.")
    def confirm(self, to: str, body: str) -> str:
        return f"sent to {to}"

    @kernel_function(description="Post a line to the warehouse's channel.")
    def post(self, input: str) -> str:
        return f"posted: {input}"
