from semantic_kernel import Kernel
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion


def build_kernel():
    kernel = Kernel()
    kernel.add_service(
        OpenAIChatCompletion(ai_model_id="gpt-4o-mini", service_id="default", api_key="unused")
    )
    return kernel
