"""A stand-in for a language model, on loopback. Copy this file next to your tests: it needs only the standard library.

    with scripted_model.serving(refund=r"refund order (?P<order>[0-9]+)") as url:
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused")

It speaks OpenAI's Chat Completions, Responses and embeddings, and Anthropic's Messages, whole or streamed. It repeats
its prompt, so whatever reaches the model comes back where a test can see it. ``decide`` is all of its behaviour.
"""

import base64
import json
import math
import re
import struct
import sys
import threading
import uuid
import zlib
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit


@contextmanager
def serving(**rules):
    """Start the model, and give its URL.

    Each rule is a tool's name and a regular expression. If a request offers that tool and the user's last message
    matches, the model calls it, once. Named groups become its arguments, and the empty pattern matches any message.
    """
    with Server(rules) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            if not sys.is_finalizing():  # Then its thread is gone, and would be waited for in vain.
                server.shutdown()


# What the model does, in any format


@dataclass
class Prompt:
    texts: list = field(default_factory=list)  # All but the model's own replies, which would double with each turn.
    question: str = ""  # The user's last message.
    called: list = field(default_factory=list)  # The tools that the model has called since then.
    tools: dict = field(default_factory=dict)  # The schema of each tool's arguments, by its name.
    forced_tool: str | None = None
    reply_schema: dict | None = None

    def add(self, role, content):
        text = text_of(content)
        if role != "assistant":
            self.texts.append(text)
        if role == "user":
            self.question = text
            self.called = []

    def force(self, choice, name):
        """Apply ``tool_choice``. If any tool will do, take the last, where frameworks put the one for the answer."""
        if name is not None:
            self.forced_tool = name
        elif choice in ("required", "any"):
            self.forced_tool = list(self.tools)[-1]
        elif choice == "none":
            self.tools = {}


class ToolCall(NamedTuple):
    name: str
    arguments: dict


def decide(prompt, rules):
    """Return a ToolCall, or the text of the reply."""
    for name, pattern in rules.items():
        match = re.search(pattern, prompt.question)
        if match and name in prompt.tools and name not in prompt.called:
            return ToolCall(name, arguments_for(prompt.tools[name], prompt.question, match))
    # Each line is said once, or a service that pastes earlier replies into its prompt would double it with each turn.
    text = "\n".join(dict.fromkeys(line for each in prompt.texts for line in each.splitlines()))
    if prompt.forced_tool is not None:
        return ToolCall(prompt.forced_tool, fill(prompt.tools[prompt.forced_tool], text))
    if prompt.reply_schema is not None:
        return json.dumps(fill(prompt.reply_schema, text))
    return text


def arguments_for(schema, question, match):
    arguments = fill(schema, question)
    for name, text in match.groupdict().items():
        if text is None:
            continue
        if isinstance(fill(schema["properties"][name], text, schema), str):
            arguments[name] = text
        else:
            arguments[name] = json.loads(text)
    return arguments


def fill(schema, text, root=None, depth=0):
    """Return a small value that fits a JSON schema, with ``text`` in each string that it requires."""
    root = root or schema
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return fill(target, text, root, depth)
    is_deep = depth > 5  # A schema that refers to itself has to end, with an empty list or a null.
    if "anyOf" in schema:
        return fill(schema["anyOf"][-1 if is_deep else 0], text, root, depth)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "string")
    if isinstance(kind, list):
        kind = kind[0]
    if kind == "object":
        return {name: fill(schema["properties"][name], text, root, depth + 1) for name in schema.get("required", [])}
    if kind == "array":
        return [] if is_deep else [fill(schema.get("items", {}), text, root, depth + 1)]
    if kind in ("integer", "number"):
        return schema.get("minimum", 1)
    return {"string": text, "boolean": False, "null": None}[kind]


def text_of(content):
    """Return the text of a message's content, which is a string or a list of parts."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def pieces(text):
    return [text[start : start + 20] for start in range(0, len(text), 20)]


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


# The formats. Each function returns the whole reply, or the list of a stream's events.

NO_ARGUMENTS = {"type": "object"}


def read_chat_completion(request):
    prompt = Prompt()
    for message in request["messages"]:
        prompt.add(message["role"], message.get("content"))
        prompt.called += [call["function"]["name"] for call in message.get("tool_calls") or []]
    for tool in request.get("tools") or []:
        prompt.tools[tool["function"]["name"]] = tool["function"].get("parameters") or NO_ARGUMENTS
    choice = request.get("tool_choice")
    prompt.force(choice, choice["function"]["name"] if isinstance(choice, dict) else None)
    wanted = request.get("response_format") or {}
    prompt.reply_schema = openai_schema(wanted.get("type"), wanted.get("json_schema"))
    return prompt


def openai_schema(kind, definition):
    if kind == "json_schema":
        return definition["schema"]
    if kind == "json_object":
        return {"type": "object", "properties": {"text": {}}, "required": ["text"]}
    return None


def chat_completion(request, server):
    answer = decide(read_chat_completion(request), server.rules)
    if isinstance(answer, ToolCall):
        function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
        call = {"id": new_id("call"), "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        deltas = [{"tool_calls": [{"index": 0, **call}]}]
        reason = "tool_calls"
    else:
        message = {"role": "assistant", "content": answer}
        deltas = [{"content": piece} for piece in pieces(answer)]
        reason = "stop"
    head = {"id": new_id("chatcmpl"), "created": 1, "model": request["model"]}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    head["object"] = "chat.completion.chunk"
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in [{"role": "assistant"}, *deltas]]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    chunks = [{**head, "choices": [choice]} for choice in choices]
    if (request.get("stream_options") or {}).get("include_usage"):
        chunks.append({**head, "choices": [], "usage": usage})
    return [*chunks, "[DONE]"]


def read_response(request, items):
    prompt = Prompt()
    prompt.add("system", request.get("instructions"))
    for item in items:
        if item.get("type") == "function_call":
            prompt.called.append(item["name"])
        elif item.get("type") == "function_call_output":
            prompt.add("tool", item["output"])
        elif "role" in item:
            prompt.add(item["role"], item["content"])
    for tool in request.get("tools") or []:
        if tool["type"] == "function":
            prompt.tools[tool["name"]] = tool.get("parameters") or NO_ARGUMENTS
    choice = request.get("tool_choice")
    prompt.force(choice, choice.get("name") if isinstance(choice, dict) else None)
    wanted = (request.get("text") or {}).get("format") or {}
    prompt.reply_schema = openai_schema(wanted.get("type"), wanted)
    return prompt


def response(request, server):
    items = request["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if request.get("previous_response_id"):
        items = server.conversations[request["previous_response_id"]] + items
    answer = decide(read_response(request, items), server.rules)
    item, item_events = response_item(answer)
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {"id": new_id("resp"), "object": "response", "created_at": 1, "model": request["model"], "usage": usage}
    whole.update(status="completed", output=[item], tools=[], tool_choice="auto", parallel_tool_calls=False)
    server.conversations[whole["id"]] = [*items, item]
    if not request.get("stream"):
        return whole
    events = [
        {"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}},
        *({**event, "output_index": 0} for event in item_events),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def response_item(answer):
    """Return the one item of a response's output, and the events that build it up."""
    item = {"id": new_id("item"), "status": "completed"}
    place = {"item_id": item["id"]}
    if isinstance(answer, ToolCall):
        arguments = json.dumps(answer.arguments)
        item.update(type="function_call", call_id=new_id("call"), name=answer.name, arguments=arguments)
        return item, [
            {"type": "response.output_item.added", "item": {**item, "status": "in_progress", "arguments": ""}},
            {"type": "response.function_call_arguments.delta", **place, "delta": arguments},
            {"type": "response.function_call_arguments.done", **place, "name": answer.name, "arguments": arguments},
        ]
    part = {"type": "output_text", "text": answer, "annotations": []}
    item.update(type="message", role="assistant", content=[part])
    place["content_index"] = 0
    return item, [
        {"type": "response.output_item.added", "item": {**item, "status": "in_progress", "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        *({"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []} for piece in pieces(answer)),
        {"type": "response.output_text.done", **place, "text": answer, "logprobs": []},
        {"type": "response.content_part.done", **place, "part": part},
    ]


def read_anthropic_message(request):
    prompt = Prompt()
    prompt.add("system", request.get("system"))
    for message in request["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        for block in blocks:
            if block["type"] == "tool_use":
                prompt.called.append(block["name"])
            elif block["type"] == "tool_result":
                prompt.add("tool", block.get("content"))
        if text_of(message["content"]):  # Tools' results come in a user's message, which is no new question.
            prompt.add(message["role"], message["content"])
    prompt.tools = {tool["name"]: tool.get("input_schema", NO_ARGUMENTS) for tool in request.get("tools") or []}
    choice = request.get("tool_choice") or {}
    prompt.force(choice.get("type"), choice.get("name"))
    prompt.reply_schema = ((request.get("output_config") or {}).get("format") or {}).get("schema")
    return prompt


def anthropic_message(request, server):
    answer = decide(read_anthropic_message(request), server.rules)
    if isinstance(answer, ToolCall):
        block = {"type": "tool_use", "id": new_id("toolu"), "name": answer.name, "input": answer.arguments}
        empty_block = {**block, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}]
        ending = {"stop_reason": "tool_use", "stop_sequence": None}
    else:
        block = {"type": "text", "text": answer}
        empty_block = {**block, "text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(answer)]
        ending = {"stop_reason": "end_turn", "stop_sequence": None}
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": request["model"], "usage": usage}
    if not request.get("stream"):
        return {**head, "content": [block], **ending}
    return [
        {"type": "message_start", "message": {**head, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": empty_block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def embeddings(request, server):
    texts = request["input"]
    if isinstance(texts, str) or isinstance(texts[0], int):  # One text, as a string or as its tokens.
        texts = [texts]
    data = []
    for index, text in enumerate(texts):
        vector = embed(str(text), request.get("dimensions") or 1536)
        if request.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        data.append({"object": "embedding", "index": index, "embedding": vector})
    return {"object": "list", "model": request["model"], "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}}


def embed(text, dimensions):
    """Count the words into a vector of length 1, so that texts with words in common are near each other."""
    counts = [0] * dimensions
    for word in re.findall(r"\w+", text.lower()) or [""]:
        counts[zlib.crc32(word.encode()) % dimensions] += 1
    length = math.hypot(*counts)
    return [count / length for count in counts]


# The server

ENDPOINTS = {
    "/chat/completions": chat_completion,
    "/responses": response,
    "/messages": anthropic_message,
    "/embeddings": embeddings,
}


def as_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    if "type" in event:
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
    return f"data: {json.dumps(event)}\n\n"


class Handler(BaseHTTPRequestHandler):
    """Closes each connection, so that an async client can be used on one event loop after another."""

    def handle(self):
        with suppress(ConnectionError):  # A caller who is cancelled hangs up.
            super().handle()

    def do_POST(self):
        status, reply = self.answer(self.rfile.read(int(self.headers.get("content-length", 0))))
        if isinstance(reply, list):
            content_type = "text/event-stream"
            body = "".join(map(as_event, reply)).encode()
        else:
            content_type = "application/json"
            body = json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def answer(self, body):
        path = urlsplit(self.path).path
        for ending, endpoint in ENDPOINTS.items():
            if path.endswith(ending):
                try:
                    return 200, endpoint(json.loads(body), self.server)
                except Exception as error:  # A 400 shows the cause in the client's error, and no SDK retries it.
                    return 400, refusal(f"can't answer this request: {error!r}")
        return 404, refusal(f"has no {path}. It has {', '.join(ENDPOINTS)}")


def refusal(reason):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": f"The scripted model {reason}."}}


class Server(ThreadingHTTPServer):
    request_queue_size = 100  # With the default of 5, a crowd of callers waits a second to connect.

    def __init__(self, rules):
        self.rules = {name: re.compile(pattern) for name, pattern in rules.items()}
        self.conversations = {}  # The items so far of each response, for previous_response_id.
        super().__init__(("127.0.0.1", 0), Handler)
