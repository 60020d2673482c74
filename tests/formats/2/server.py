import asyncio

from flask import Flask, request, session
from shop import greet

app = Flask(__name__)
app.secret_key = "for tests"


@app.post("/greet")
def view():
    session["visits"] = session.get("visits", 0) + 1
    print("greeting from", __name__, id(request))
    return {"text": asyncio.run(greet(request.form["name"])), "visits": session["visits"]}


if __name__ == "__main__":
    app.run(port=18123)
