import asyncio

import openai
import pytest

from tests.support import TOOLS
from toolcall_parse import wrap

QUESTION = [{"role": "user", "content": "List the files."}]


@pytest.fixture(params=["sync", "sync streamed", "async", "async streamed"])
def ask(request, server):
    """Asks through a wrapped SDK client, in each of the four ways, and gives the completion."""
    is_async, is_streamed = request.param.startswith("async"), request.param.endswith("streamed")
    loop, clients = asyncio.new_event_loop(), {}
    original = (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=server.url, api_key="key", max_retries=0)

    async def collect(stream):
        return [chunk async for chunk in stream]

    def ask(options=None, **arguments):
        client = clients.setdefault(repr(options), wrap(original, **options or {}))
        arguments = {"model": "m", "messages": QUESTION, "tools": TOOLS, "stream": is_streamed, **arguments}
        reply = client.chat.completions.create(**arguments)
        reply = loop.run_until_complete(reply) if is_async else reply
        if not is_streamed:
            return reply
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in loop.run_until_complete(collect(reply)) if is_async else reply:
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    yield ask
    loop.run_until_complete(original.close()) if is_async else original.close()
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()
