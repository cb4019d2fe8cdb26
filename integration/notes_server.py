"""An MCP server with one tool, on standard input and output. It needs no package."""

import json
import sys

TOOL = {
    "name": "look_up",
    "description": "Look up a note.",
    "inputSchema": {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]},
    "annotations": {"readOnlyHint": True},
}


def result_of(method, params):
    if method == "initialize":
        server = {"name": "notes", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": f"The note on {params['arguments']['key']} says 42."}]}
    return {"tools": [TOOL]} if method == "tools/list" else {}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = result_of(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
