"""What a gateway talks to, on loopback: a model that follows a script, and Telegram's Bot API with one user."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from queue import Empty, Queue

USER = {"id": 7001, "is_bot": False, "first_name": "User"}
CHAT = {"id": USER["id"], "type": "private"}
CHILD_TASK = "Do the errand."
BOT = {"id": 1, "is_bot": True, "first_name": "Bot", "username": "test_bot"}


class Outside(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Request)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        """The model's next answers: each a text, or a tool's name and params."""
        self.child_script = []
        """The same for a session that was spawned with CHILD_TASK."""
        self.prompts = []
        """The messages of each request to the model."""
        self.delivered = []
        """The texts that the user got."""
        self.numbers = count(1)
        self._updates = Queue()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def write_to_bot(self, text):
        message = self._message(text) | {"from": USER}
        self._updates.put({"update_id": message["message_id"], "message": message})

    def complete(self, request):
        first_question = next(message for message in request["messages"] if message["role"] == "user")
        if CHILD_TASK in str(first_question):
            script = self.child_script
        else:
            script = self.script
            self.prompts.append(request["messages"])
        step = script.pop(0) if script else "Nothing more."
        if isinstance(step, str):
            return [({"role": "assistant", "content": step}, None), ({}, "stop")]
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        call = {"index": 0, "id": f"call{next(self.numbers)}", "type": "function", "function": function}
        return [({"role": "assistant", "tool_calls": [call]}, None), ({}, "tool_calls")]

    def telegram(self, method, request):
        if method == "getUpdates":
            with suppress(Empty):
                return [self._updates.get(timeout=1)]
            return []
        if method in ("sendMessage", "sendRichMessage", "editMessageText"):
            self.delivered.append(request.get("text") or json.dumps(request, ensure_ascii=False))
            return self._message(self.delivered[-1])
        return {"getMe": BOT, "getWebhookInfo": {"url": ""}}.get(method, True)

    def _message(self, text):
        return {"message_id": next(self.numbers), "date": int(time.time()), "chat": CHAT, "text": text}


class _Request(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        if self.path.endswith("/chat/completions"):
            choices = ({"index": 0, "delta": d, "finish_reason": end} for d, end in self.server.complete(request))
            chunks = [json.dumps({"id": "c", "object": "chat.completion.chunk", "choices": [c]}) for c in choices]
            self._reply("text/event-stream", "".join(f"data: {chunk}\n\n" for chunk in (*chunks, "[DONE]")))
        else:
            result = self.server.telegram(self.path.partition("?")[0].rpartition("/")[2], request)
            self._reply("application/json", json.dumps({"ok": True, "result": result}))

    do_GET = do_POST

    def _reply(self, kind, text):
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
