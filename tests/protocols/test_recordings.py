"""Real replies of llama-server and Ollama, through the real SDKs."""

import contextlib
import json

import pytest

from tests import sdks, wire
from tests.support import RECORDINGS, stream
from toolcall_parse import extract, normalize, normalize_stream

NAMES = sorted(str(path.relative_to(RECORDINGS)).partition(".")[0] for path in RECORDINGS.glob("*/*.request.json"))
CALL = ("get_weather", {"city": "Tokyo"})
REJECTIONS = {"leak": [], "call": [], "cutoff": ["truncated"], "swallowed": ["malformed"]}


class Recording:
    def __init__(self, name):
        asked = json.loads((RECORDINGS / f"{name}.request.json").read_text())
        self.api = wire.api_at(asked["path"])
        self.kind = name.split("-")[-2]
        self.request = asked["body"]
        self.is_streamed = self.request.pop("stream", self.api == "ollama")
        self.request.pop("temperature", None)
        (path,) = (path for path in RECORDINGS.glob(f"{name}.*") if ".request" not in path.name)
        self.lines = path.read_bytes().splitlines(keepends=True)
        self.values = [json.loads(line.removeprefix(b"data:")) for line in self.lines if b"{" in line]
        self.reply = self.lines if self.is_streamed else self.values[0]

    def check(self, seen):
        assert seen.calls == ([] if REJECTIONS[self.kind] else [CALL])
        assert seen.is_cut == (self.kind == "cutoff")
        assert self.kind == "cutoff" or not seen.text


@pytest.fixture(params=NAMES)
def recording(request):
    return Recording(request.param)


def test_a_leak_becomes_the_call_and_a_cut_gives_none(recording, replay):
    with pytest.raises(Exception, match="discarded") if recording.kind == "swallowed" else contextlib.nullcontext():
        recording.check(replay(recording.api, recording.reply, recording.request, recording.is_streamed))


def test_extract_and_the_stream_parser_read_them(recording):
    tools = recording.request["tools"]
    result = stream(recording.values, tools)[0] if recording.is_streamed else extract(recording.reply, tools)
    assert [rejection.reason for rejection in result.rejected] == REJECTIONS[recording.kind]
    assert [(call.function.name, call.args) for call in result.tool_calls] == ([] if result.rejected else [CALL])
    assert result.content is None
    assert result.finish_reason == {"cutoff": "length", "swallowed": "stop"}.get(recording.kind, "tool_calls")


def test_the_sdks_own_objects_are_read_and_come_back_in_their_types(recording, server):
    server.play(recording.reply)
    api, tools = recording.api, recording.request["tools"]
    with sdks.client_for(api, server.url) as client:
        create = client.chat if api == "ollama" else getattr(client, api).create
        reply = create(**recording.request, stream=recording.is_streamed)
        sent = list(reply) if recording.is_streamed else [reply]
    result = stream(sent, tools)[0] if recording.is_streamed else extract(reply, tools)
    assert [rejection.reason for rejection in result.rejected] == REJECTIONS[recording.kind]

    mended = (
        list(normalize_stream(sent, tools, strict=False))
        if recording.is_streamed
        else [normalize(reply, tools, strict=False)]
    )
    types = {getattr(each, "type", None): type(each) for each in sent}
    for each in mended:
        assert type(each) is types.get(getattr(each, "type", None), type(each))
        assert type(each).__module__.partition(".")[0] == type(sent[0]).__module__.partition(".")[0]
    again = (
        stream(mended, [*tools], formats=["mistral-array"])[0] if recording.is_streamed else extract(mended[0], tools)
    )
    assert [(call.function.name, call.args, call.format) for call in again.tool_calls] == [
        (*CALL, None) for _ in result.tool_calls
    ]


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("call-whole")])
def test_a_native_call_is_untouched(name):
    recording = Recording(name)
    assert normalize(recording.reply, recording.request["tools"]) is recording.reply
