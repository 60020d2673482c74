"""Run a command against a made-up model, for trying the examples with no API key.

Usage: python pretend.py COMMAND...
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

PLAN = """<plan>
  <function.Shelf.pick budget="30"/>
  <function.Writer.card tone="cheerful"/>
</plan>"""


def answer(request):
    """Return a plan for a planner, a call for an agent with tools, and otherwise a short text."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return {"content": f"I was told: {last['content']}"}
    if request.get("tools"):
        arguments = json.dumps({"night": last["content"].split()[-1]})
        function = {"name": request["tools"][0]["function"]["name"], "arguments": arguments}
        call = {"id": f"call{len(request['messages'])}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [call]}
    if "XML plan" in last["content"]:
        return {"content": PLAN}
    return {"content": f"Enjoy {last['content'].rpartition(' with ')[2].strip()}"}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", **answer(request)}
        ending = "tool_calls" if "tool_calls" in message else "stop"
        reply = {
            "id": "made-up",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n")
        self.wfile.write(json.dumps(reply).encode())


server = HTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f"http://127.0.0.1:{server.server_port}/v1"
variables = {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": "made-up-key"}
sys.exit(subprocess.call(sys.argv[1:], env=os.environ | variables))
