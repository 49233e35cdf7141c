"""An OpenAI-compatible endpoint on loopback, which answers from a script."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HANG = object()  # answers nothing
DRIP = object()  # answers a byte at a time, without end


class Raw(NamedTuple):
    status: int
    body: str = ""
    headers: dict = {}


def calls(*wanted):
    """A message that calls tools, each given as (name, arguments)."""
    functions = [
        {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)} for name, a in wanted
    ]
    listed = [{"id": f"c{n}", "type": "function", "function": f} for n, f in enumerate(functions)]
    return {"content": None, "tool_calls": listed}


def shown_steps(request):
    """The steps that a judge has been given in full."""
    messages = [m["content"].split("\n")[0] for m in request["messages"] if m["role"] in ("user", "tool")]
    pages = [json.loads(text) for text in messages if text.startswith("{")]
    return [step for page in pages for step in page.get("steps", []) if "begins" not in step]


def verdict(score=8, **changes):
    """A script's entry for a sound verdict on what was shown, on the dimensions that were asked for."""

    def reply(request):
        steps = shown_steps(request)
        asked = [
            line.split('"')[1] for line in request["messages"][0]["content"].split("\n") if line[:4] == "  - "
        ]
        reviews = [{"first": s["step"], "last": s["step"], "faults": [], "note": "sound"} for s in steps]
        given = {
            "reviews": reviews,
            "evidence": [{"step": steps[-1]["step"], "quote": steps[-1]["kind"], "note": "as it says"}],
            "summary": "It did the job.",
            "strengths": ["direct"],
            "weaknesses": ["terse"],
            "recommendations": ["say more"],
            "scores": dict.fromkeys(asked, score),
        }
        return json.dumps(given | changes)

    return reply


class ModelServer:
    """An entry of the script is a text, a message, a Raw, or a function from the request to one of those.
    The last entry is repeated."""

    def __init__(self, *script):
        self.script, self.requests, self.headers = list(script), [], []
        self.usage, self.model = {"prompt_tokens": 1000, "completion_tokens": 100}, None
        self._closing = threading.Event()

    def __enter__(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(ConnectionError):
                    server._serve(self)

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def _serve(self, handler):
        request = json.loads(handler.rfile.read(int(handler.headers["content-length"])))
        self.headers.append({key.lower(): value for key, value in handler.headers.items()})
        self.requests.append(request)
        entry = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        entry = entry(request) if callable(entry) else entry
        if handler.path != "/v1/chat/completions":
            entry = Raw(404)
        if entry is HANG:
            self._closing.wait()
            return
        raw = (
            Raw(200)
            if entry is DRIP
            else entry
            if isinstance(entry, Raw)
            else self._completion(request, entry)
        )
        handler.send_response(raw.status)
        for name, value in {"Content-Type": "application/json", **raw.headers}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(raw.body.encode())
        while entry is DRIP and not self._closing.wait(0.02):
            handler.wfile.write(b" ")

    def _completion(self, request, entry):
        message = {"role": "assistant"} | ({"content": entry} if isinstance(entry, str) else entry)
        choice = {"index": 0, "finish_reason": message.pop("finish_reason", "stop"), "message": message}
        body = {"model": self.model or request["model"], "choices": [choice], "usage": self.usage}
        return Raw(200, json.dumps(body))
