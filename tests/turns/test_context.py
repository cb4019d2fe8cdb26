"""Ollama cuts a prompt that is too long. Only the count of its tokens shows it."""

import json
import re

import pytest

from tests import sdks, wire
from tests.support import running_proxy
from tests.wire import APIS
from toolcall_parse import wrap

WORDS = "The river runs past the mill. "


def answering(api, counted):
    def reply(request):
        rendered = wire.render(api, "I have no tools.", request)
        return [*map(recounted, rendered)] if isinstance(rendered, list) else recounted(rendered)

    def recounted(event):
        if isinstance(event, bytes):
            return event
        pattern = r'("(?:prompt_tokens|input_tokens|prompt_eval_count)": )\d+'
        return json.loads(re.sub(pattern, rf"\g<1>{counted}", json.dumps(event)))

    return reply


@pytest.fixture
def warnings_after(server, caplog):
    def ask_twice(api, counted, sentences, is_streamed=False, **fields):
        server.play(answering(api, counted))
        client = wrap(sdks.client_for(api, server.url))
        request = sdks.request_for(api, [{"role": "user", "content": WORDS * sentences}], **fields)
        for _ in range(2):
            assert sdks.ask(api, client, request, is_streamed=is_streamed).text == "I have no tools."
        return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]

    return ask_twice


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("counted", [4096, 2050])
def test_a_cut_prompt_is_told_of_once(warnings_after, api, counted, is_streamed):
    (warning,) = warnings_after(api, counted, 800, is_streamed)
    assert (f"only {counted} tokens" in warning, "OLLAMA_CONTEXT_LENGTH" in warning) == (True, True)


@pytest.mark.parametrize(("counted", "sentences"), [(2050, 250), (4096, 550), (4500, 800), (0, 800)])
def test_a_prompt_that_was_read_whole_is_not(warnings_after, counted, sentences):
    assert warnings_after("chat", counted, sentences) == []


@pytest.mark.parametrize(("counted", "expected"), [(3000, 1), (1502, 1), (2050, 0)])
def test_the_callers_own_context_is_the_measure(warnings_after, counted, expected):
    assert len(warnings_after("ollama", counted, 800, options={"num_ctx": 3000})) == expected


def test_the_proxy_prints_it(server):
    server.play(answering("chat", 4096))
    request = sdks.request_for("chat", [{"role": "user", "content": WORDS * 800}])
    with running_proxy(server.url, "--formats", "hermes") as (process, url):
        sdks.ask("chat", sdks.client_for("chat", url), request, is_streamed=False)
        process.terminate()
        assert "OLLAMA_CONTEXT_LENGTH" in process.stdout.read()
