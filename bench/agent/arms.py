"""The clients that are compared. The loop around them is the same."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

from openai import APIError, OpenAI

from integration.servers import running
from tests.support import free_port, wait_until_up
from toolcall_parse import ToolCallError, wrap
from toolcall_parse._apps.check.agent import MAX_TOKENS, Ask, RequestError, with_tagged_calls
from toolcall_parse._core.reply import Json

PLAIN, REGEX, WRAP, FORGE = ARMS = ("plain", "regex", "wrap", "forge")
_TIMEOUT_SECONDS = 3600


@contextlib.contextmanager
def running_arm(arm: str, root_url: str, model: str, forge_backend: str) -> Iterator[Ask]:
    with contextlib.ExitStack() as stack:
        if arm == FORGE:
            root_url = stack.enter_context(_running_forge(root_url, model, forge_backend))
        client = stack.enter_context(OpenAI(base_url=f"{root_url}/v1", api_key="none", timeout=_TIMEOUT_SECONDS))
        if arm == WRAP:
            client = wrap(client)
        fields = {"model": model, "temperature": 0, "max_tokens": MAX_TOKENS}

        def ask(messages: list[Json], tools: list[Json]) -> Json:
            try:
                completion = client.chat.completions.create(messages=messages, tools=tools, **fields)
            except (APIError, ToolCallError) as error:
                raise RequestError(str(error)) from None
            message = completion.choices[0].message.model_dump(exclude_none=True)
            return with_tagged_calls(message) if arm == REGEX else message

        yield ask


@contextlib.contextmanager
def _running_forge(root_url: str, model: str, backend: str) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "forge.proxy", "--backend-url", root_url, "--backend", backend, "--model", model]
    command += ["--port", str(port), "--backend-timeout", str(_TIMEOUT_SECONDS)]
    with running(command, os.environ) as process:
        wait_until_up(f"http://127.0.0.1:{port}/forge/health", process=process)
        yield f"http://127.0.0.1:{port}"
