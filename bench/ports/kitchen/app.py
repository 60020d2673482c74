"""A recipe site."""

import asyncio
import json
import os

import semantic_kernel as sk
from flask import Flask, request
from pantry import RECIPES, Pantry
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion

app = Flask(__name__)
kernel = sk.Kernel()
kernel.add_chat_service("chat", OpenAIChatCompletion("gpt-4o-mini", os.environ["OPENAI_API_KEY"]))
pantry = kernel.import_plugin(Pantry(), "Pantry")
method = kernel.create_semantic_function(
    "How do I make {{$dish}} from {{$input}}?", function_name="method", max_tokens=120
)


async def recipe_for(dish, guests):
    variables = sk.ContextVariables(dish, {"guests": guests})
    scaled = await kernel.run(pantry["scale"], input_vars=variables)
    steps = await kernel.run(method, input_vars=sk.ContextVariables(scaled.result, {"dish": dish}))
    return {"ingredients": json.loads(scaled.result), "method": steps.result}


@app.get("/recipes/<dish>")
def recipe(dish):
    if dish not in RECIPES:
        return {"error": f"no recipe for {dish}"}, 404
    return asyncio.run(recipe_for(dish, request.args.get("guests", "2")))


@app.post("/shopping")
def shopping():
    wanted = request.get_json()
    variables = sk.ContextVariables(wanted["item"], {"shop": wanted.get("shop", "the market")})
    noted = asyncio.run(kernel.run(pantry["note"], input_vars=variables))
    return {"done": noted.result}, 201


@app.get("/swap/<item>")
def swap(item):
    variables = sk.ContextVariables(item, {"diet": request.args["diet"]})
    return asyncio.run(kernel.run(pantry["swap"], input_vars=variables)).result


if __name__ == "__main__":
    app.run(port=5000)
