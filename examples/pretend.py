"""Run a command against a made-up model, for trying the example with no API key.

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


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        text = PLAN if "XML plan" in prompt else f"Enjoy {prompt.rpartition(' with ')[2].strip()}"
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n")
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())


server = HTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
address = f"http://127.0.0.1:{server.server_port}/v1"
variables = {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": "made-up-key"}
sys.exit(subprocess.call(sys.argv[1:], env=os.environ | variables))
