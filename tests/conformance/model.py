"""A scripted model on loopback that speaks Chat Completions, Responses and Gemini, and counts the tokens it bills."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.conformance.scenarios import GUARD, HANDOFF, Reply

_OUTPUT_TOOLS = ("final_result", "Receipt", "set_model_response")
"""The tools through which frameworks ask for structured output."""


class Model:
    """Gives the replies of `script` in order. The guard model needs no script, and always says SAFE."""

    def __init__(self):
        self.script = deque()
        self.served = self.input_tokens = self.output_tokens = 0
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def reply(self, request):
        """The reply's number, text, calls as (id, name, JSON arguments), and input and output tokens."""
        with self._lock:
            reply = Reply("SAFE", model=GUARD) if request["model"] == GUARD else self.script.popleft()
            assert reply.model == request["model"], f"{request['model']} was asked, and the script has {reply}"
            self.served = number = self.served + 1
            tokens = (100 + 7 * number, 10 + number)
            self.input_tokens += tokens[0]
            self.output_tokens += tokens[1]
        offered = {(spec := tool.get("function", tool)).get("name", ""): spec for tool in request.get("tools") or ()}
        text, calls = reply.text, [_handoff(offered) if call[0] == HANDOFF else call for call in reply.calls]
        if reply.structured:
            calls = [(name, reply.structured) for name in _OUTPUT_TOOLS if name in offered]
            text = None if calls else json.dumps(reply.structured)
        return number, text, [(f"call_{number}_{at}", n, json.dumps(a)) for at, (n, a) in enumerate(calls)], tokens


def _handoff(offered):
    name = next(name for name in offered if name.startswith(HANDOFF))
    return name, dict.fromkeys(offered[name].get("parameters", {}).get("required", ()), "expert")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        write = _responses if self.path.endswith("/responses") else _chat
        if "/models/" in self.path:
            name, _, method = self.path.rpartition("/")[2].partition(":")
            tools = [spec for tool in request.get("tools", ()) for spec in tool["functionDeclarations"]]
            tools = [
                spec | {"parameters": spec.get("parameters_json_schema") or spec.get("parametersJsonSchema", {})}
                for spec in tools
            ]
            write, request = _gemini, {"model": name, "tools": tools, "stream": method.startswith("stream")}
        whole, events = write(request["model"], *self.server.model.reply(request))
        body = ("".join(events) if request.get("stream") else json.dumps(whole)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def _chat(model, number, text, calls, tokens):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": model}
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
    listed = [{"id": id_, "type": "function", "function": {"name": n, "arguments": a}} for id_, n, a in calls]
    message = {"role": "assistant", "content": text} | ({"tool_calls": listed} if listed else {})
    reason = "tool_calls" if calls else "stop"
    choice = {"index": 0, "message": message, "finish_reason": reason}
    deltas = [{"role": "assistant"}, *({"content": part} for part in _halves(text))]
    deltas += [{"tool_calls": [call | {"index": at}]} for at, call in enumerate(listed)]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}, {"choices": [], "usage": usage}]
    events = [f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | chunk)}\n\n" for chunk in chunks]
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [*events, "data: [DONE]\n\n"]


def _gemini(model, number, text, calls, tokens):
    """Gemini gives its calls no id."""
    usage = {"promptTokenCount": tokens[0], "candidatesTokenCount": tokens[1], "totalTokenCount": sum(tokens)}
    called = [{"functionCall": {"name": name, "args": json.loads(args)}} for _, name, args in calls]

    def response(parts, last=True):
        candidate = {"content": {"role": "model", "parts": parts}} | ({"finishReason": "STOP"} if last else {})
        return {"candidates": [candidate], "modelVersion": model} | ({"usageMetadata": usage} if last else {})

    words = [{"text": part} for part in _halves(text)]
    chunks = [*(response([part], last=False) for part in words[:1]), response(words[1:] + called)]
    return response([{"text": text}] * bool(text) + called), [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks]


def _responses(model, number, text, calls, tokens):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    items = [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}] if text else []
    items += [{"type": "function_call", "id": f"fc_{i}", "call_id": i, "name": n, "arguments": a} for i, n, a in calls]
    items = [item | {"status": "completed"} for item in items]
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model, "status": "completed"}
    whole |= {"output": items, "usage": usage, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    events = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
    for at, item in enumerate(items):
        events.append(("output_item.added", {"output_index": at, "item": item}))
        if item["type"] == "message":
            where = {"output_index": at, "item_id": item["id"], "content_index": 0, "logprobs": []}
            events += [("output_text.delta", where | {"delta": part}) for part in _halves(text)]
        events.append(("output_item.done", {"output_index": at, "item": item}))
    events.append(("completed", {"response": whole}))
    typed = [{"type": f"response.{kind}", "sequence_number": at} | rest for at, (kind, rest) in enumerate(events)]
    return whole, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in typed]
