"""What a model said, as a well-behaved server would send it in each protocol."""

import json
from typing import NamedTuple

APIS = ["chat", "responses", "messages", "ollama"]
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "ollama": "/api/chat",
}


class Said(NamedTuple):
    text: str | list[str] = ""
    """A list says how a stream cuts it."""
    calls: list[tuple[str, str]] = []  # noqa: RUF012
    """The name and the arguments of each that the server parsed."""
    reasoning: str = ""
    is_cut: bool = False
    tokens: int = 2

    @property
    def pieces(self):
        return fours(self.text) if isinstance(self.text, str) else self.text

    @property
    def whole_text(self):
        return "".join(self.text)


def fours(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def api_at(path):
    routes = {"/responses": "responses", "/messages": "messages", "/api/chat": "ollama"}
    return next((api for route, api in routes.items() if route in path), "chat")


def render(api, said, request):
    said = Said(said) if isinstance(said, str) else said
    return events(api, said) if request.get("stream", api == "ollama") else whole(api, said)


def whole(api, said):
    return {"chat": _completion, "responses": _response, "messages": _message, "ollama": _last_line}[api](said)


def events(api, said):
    if api == "responses":
        return response_events(_response(said), said.pieces)
    if api == "messages":
        return message_events(_message(said), said.pieces, [arguments for _, arguments in said.calls])
    return _chunks(said) if api == "chat" else _lines(said)


def encode(api, event):
    data = json.dumps(event, ensure_ascii=False)
    if api == "ollama":
        return f"{json.dumps(event)}\n".encode()
    return (f"data: {data}\n\n" if api == "chat" else f"event: {event['type']}\ndata: {data}\n\n").encode()


def results(api, texts):
    """The turns that answer calls. `texts` has a result for each id."""
    if api == "messages":
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in texts.items()]
        return [{"role": "user", "content": blocks}]
    if api == "responses":
        return [{"type": "function_call_output", "call_id": id, "output": text} for id, text in texts.items()]
    return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in texts.items()]


def _object(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return {}


def _completion(said):
    message = {"role": "assistant", "content": said.whole_text}
    if said.reasoning:
        message["reasoning_content"] = said.reasoning
    if said.calls:
        message["tool_calls"] = [
            {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for index, (name, arguments) in enumerate(said.calls)
        ]
    reason = "length" if said.is_cut else "tool_calls" if said.calls else "stop"
    usage = {"prompt_tokens": 3, "completion_tokens": said.tokens, "total_tokens": 3 + said.tokens}
    choices = [{"index": 0, "message": message, "finish_reason": reason}]
    return {"id": "c-1", "object": "chat.completion", "created": 1, "model": "m", "choices": choices, "usage": usage}


def _chunks(said):
    completion = _completion(said)
    (choice,) = completion.pop("choices")
    deltas = [{"role": "assistant"}, *({"reasoning_content": piece} for piece in fours(said.reasoning))]
    deltas += [{"content": piece} for piece in said.pieces]
    deltas += [{"tool_calls": [{"index": n, **call}]} for n, call in enumerate(choice["message"].get("tool_calls", []))]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
    return [{**completion, "object": "chat.completion.chunk", "choices": [choice]} for choice in choices]


def message_item(text, item_id="msg_1", **part):
    content = [{"type": "output_text", "text": text, "annotations": [], "logprobs": [], **part}]
    return {"id": item_id, "type": "message", "role": "assistant", "status": "completed", "content": content}


def response(output, tokens=2, **fields):
    usage = {"input_tokens": 3, "output_tokens": tokens, "total_tokens": 3 + tokens}
    identity = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m"}
    return {**identity, "status": "completed", "output": output, "usage": usage, **fields}


def _response(said):
    output = []
    if said.reasoning:
        summary = [{"type": "summary_text", "text": said.reasoning}]
        output.append({"id": "rs_1", "type": "reasoning", "summary": summary, "encrypted_content": "sealed"})
    if said.whole_text:
        output.append(message_item(said.whole_text))
    for index, (name, arguments) in enumerate(said.calls):
        ids = {"id": f"fc_{index}", "call_id": f"call_{index}"}
        output.append({**ids, "type": "function_call", "status": "completed", "name": name, "arguments": arguments})
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}} if said.is_cut else {}
    return response(output, said.tokens, **cut)


def response_events(response, pieces=None):
    found = [("created", {"response": {**response, "status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(response["output"]):
        empty, inner = _inner_events(item, pieces)
        found.append(("output_item.added", {"output_index": index, "item": {**item, **empty}}))
        found += [(name, {"output_index": index, "item_id": item["id"], **fields}) for name, fields in inner]
        found.append(("output_item.done", {"output_index": index, "item": item}))
    found.append((response["status"], {"response": response}))
    return [{"type": f"response.{name}", "sequence_number": n, **fields} for n, (name, fields) in enumerate(found)]


def _inner_events(item, pieces):
    if item["type"] == "function_call":
        deltas = [("function_call_arguments.delta", {"delta": piece}) for piece in fours(item["arguments"])]
        return {"arguments": "", "status": "in_progress"}, deltas
    if item["type"] == "custom_tool_call":
        return {"input": ""}, [("custom_tool_call_input.delta", {"delta": piece}) for piece in fours(item["input"])]
    if item["type"] != "message":
        return {}, []
    (part,) = item["content"]
    if part["type"] == "refusal":
        return {"content": []}, []
    inner = [("content_part.added", {"part": {**part, "text": "", "annotations": []}})]
    inner += [("output_text.delta", {"delta": piece, "logprobs": []}) for piece in pieces or fours(part["text"])]
    inner += [("output_text.done", {"text": part["text"], "logprobs": []}), ("content_part.done", {"part": part})]
    return {"content": [], "status": "in_progress"}, [(name, {"content_index": 0, **fields}) for name, fields in inner]


def message(content, stop_reason="end_turn", tokens=2):
    identity = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": 3, "output_tokens": tokens}
    return {**identity, "content": content, "stop_reason": stop_reason, "stop_sequence": None, "usage": usage}


def _message(said):
    content = []
    if said.reasoning:
        content.append({"type": "thinking", "thinking": said.reasoning, "signature": "sealed"})
    if said.whole_text:
        content.append({"type": "text", "text": said.whole_text})
    for index, (name, arguments) in enumerate(said.calls):
        content.append({"type": "tool_use", "id": f"call_{index}", "name": name, "input": _object(arguments)})
    return message(content, "max_tokens" if said.is_cut else "tool_use" if said.calls else "end_turn", said.tokens)


def message_events(message, pieces=None, raw_arguments=()):
    raw_arguments = list(raw_arguments)
    begun = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 0}}
    found = [{"type": "message_start", "message": begun}]
    for index, block in enumerate(message["content"]):
        empty, deltas = _block_deltas(block, pieces, raw_arguments)
        found.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        found += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        found.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    found.append(
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": message["usage"]["output_tokens"]}}
    )
    return [*found, {"type": "message_stop"}]


def _block_deltas(block, pieces, raw_arguments):
    if block["type"] == "text":
        citations = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
        texts = [{"type": "text_delta", "text": piece} for piece in pieces or fours(block["text"])]
        return {"text": "", **({"citations": []} if citations else {})}, citations + texts
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in fours(block["thinking"])]
        return {"thinking": "", "signature": ""}, [
            *deltas,
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    if "input" in block:
        arguments = raw_arguments.pop(0) if raw_arguments else json.dumps(block["input"])
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in fours(arguments)]
    return {}, []


def _line(**message):
    message = {"role": "assistant", "content": "", **message}
    return {"model": "m", "created_at": "2026-01-01T00:00:00Z", "message": message, "done": False}


def _ollama_calls(said):
    return [
        {"id": f"call_{index}", "function": {"index": index, "name": name, "arguments": _object(arguments)}}
        for index, (name, arguments) in enumerate(said.calls)
    ]


def _last_line(said):
    fields = {"thinking": said.reasoning, "tool_calls": _ollama_calls(said)}
    line = _line(content=said.whole_text, **{key: value for key, value in fields.items() if value})
    reason = "length" if said.is_cut else "stop"
    return {**line, "done": True, "done_reason": reason, "prompt_eval_count": 3, "eval_count": said.tokens}


def _lines(said):
    lines = [_line(thinking=piece) for piece in fours(said.reasoning)] + [_line(content=each) for each in said.pieces]
    lines += [_line(tool_calls=[call]) for call in _ollama_calls(said)]
    return [*lines, _last_line(Said(is_cut=said.is_cut, tokens=said.tokens))]
