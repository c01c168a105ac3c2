"""A server on loopback that stands in for a model, in both of OpenAI's APIs."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class ToolCall:
    name: str
    arguments: dict


def chat_completion(reply: str | ToolCall, call_id: str) -> dict:
    if isinstance(reply, str):
        message, reason = {"content": reply}, "stop"
    else:
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        message, reason = {"content": None, "tool_calls": [call]}, "tool_calls"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return {"object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}


def response(reply: str | ToolCall, call_id: str) -> dict:
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": call_id, "name": reply.name}
        item["arguments"] = json.dumps(reply.arguments)
    output = [{"id": call_id, "status": "completed", **item}]
    return {"object": "response", "created_at": 0, "status": "completed", "output": output}


FORMS = {"/v1/chat/completions": chat_completion, "/v1/responses": response}


def text_of(message: dict) -> str:
    content = message.get("content") or message.get("output") or ""
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


class ScriptedModel:
    """Each step of the script gets the text of the latest message, and gives the reply."""

    def __init__(self, *script: Callable[[str], str | ToolCall]) -> None:
        self.script = script
        self.heard: list[str] = []
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = json.dumps(answer(self.path, request)).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _answer(self, path: str, request: dict) -> dict:
        step = len(self.heard)
        self.heard.append(text_of((request.get("messages") or request["input"])[-1]))
        reply = FORMS[path](self.script[step](self.heard[-1]), f"call-{step}")
        return {"id": f"reply-{step}", "model": request["model"], **reply}

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
