import os

from semantic_kernel import Kernel
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion


async def greet(name):
    kernel, key = Kernel(), os.environ["OPENAI_API_KEY"]
    kernel.add_service(OpenAIChatCompletion(service_id="chat", ai_model_id="m", api_key=key))
    ask = kernel.add_function("Writer", function_name="greet", prompt="Greet {{$input}}")
    return str(await kernel.invoke(ask, input=name))
