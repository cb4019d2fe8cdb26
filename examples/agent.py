"""A complete small agent. Only `wrap` differs from one written for OpenAI's own server.

python examples/agent.py http://127.0.0.1:8080/v1 MODEL "What is the weather in Oslo?"
"""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from openai import OpenAI

from toolcall_parse import Toolset, wrap

MAX_TURNS = 4


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"It is 17 degrees and foggy in {city}."


def multiply(a: int, b: int) -> str:
    """Multiply two whole numbers."""
    return str(a * b)


TOOLS: dict[str, Callable[..., str]] = {"get_weather": get_weather, "multiply": multiply}


def run_agent(client: OpenAI, model: str, question: str) -> list[Any]:
    """The conversation, up to the model's final answer."""
    messages: list[Any] = [{"role": "user", "content": question}]
    tools = Toolset(TOOLS.values()).to_openai()
    for _ in range(MAX_TURNS):
        reply = client.chat.completions.create(
            model=model, messages=messages, tools=tools, temperature=0, max_tokens=120
        )
        message = reply.choices[0].message
        messages.append(message.model_dump(exclude_unset=True))
        if not message.tool_calls:
            break
        for call in messages[-1]["tool_calls"]:
            output = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return messages


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    base_url, model, question = sys.argv[1:]
    client = wrap(OpenAI(base_url=base_url, api_key=os.environ.get("API_KEY", "none")))
    for turn in run_agent(client, model, question):
        print(json.dumps(turn))
