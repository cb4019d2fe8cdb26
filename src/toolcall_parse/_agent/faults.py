"""The faults of servers that can be worked around, as data: what the server says, and what to do about it.

A source is a file or a template of that server, or the path of a public report on GitHub. "Seen" means that it was
provoked on a real server.
"""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from .._core.exact_json import dumps
from .._core.reply import Json, loads
from .remedies import Remedy

PARSER_FAILED = "parser_failed"
CHOICE_IGNORED = "tool_choice_ignored"


class ServerFault(NamedTuple):
    name: str
    pattern: str
    """The stable part of the message, in any letter case."""
    source: str
    remedies: tuple[Remedy, ...] = ()
    """For a refusal. Each time, the first that still changes the request is added. With none, the model has run."""
    seizes_tag: bool = False
    """This parser runs even with no tools, and takes any `<tool_call>` for its own."""


def _kind(
    name: str, remedies: tuple[Remedy, ...], *rows: tuple[str, str], seizes_tag: bool = False
) -> list[ServerFault]:
    return [ServerFault(name, pattern, source, remedies, seizes_tag) for pattern, source in rows]


_ELSE_EMULATE = Remedy.EMULATION_ONCE
_UNWANTED = "(?:unsupported|not supported|not permitted|not allowed|extra_forbidden|unknown|unrecognized|unexpected)"

# fmt: off
FAULTS = (
    # The model ran, and the server failed on what it wrote.
    *_kind(PARSER_FAILED, (),
        (r"does not match the expected \S+ format", "llama.cpp: ggml-org/llama.cpp/issues/27025"),
        (r"Failed to parse input at pos", "llama.cpp: ggml-org/llama.cpp/issues/23838"),
        (r"error parsing tool call", "Ollama: harmony/harmonyparser.go"),
        (r"llama-server returned invalid", "Ollama: llm/llama_server.go"),
        (r"llama-server chat error:(?!.*(?:context|memory)).*", "Ollama: llm/llama_server.go"),
        (r"unexpected tokens remaining in message header|while expecting start token",
         "vLLM: vllm-project/vllm/issues/51977"),
        (r"\b(?:malformed|incomplete)_tool_call\b", "SGLang: function_call/qwen4_detector.py"),
        (r"\btool_use_failed\b|tool call validation failed", "Groq: huggingface/smolagents/issues/1119"),
        (r"Failed to parse generated text", "TGI: router/src/chat.rs"),
    ),
    *_kind(PARSER_FAILED, (),
        (r"XML syntax error|expected element type",
         "Ollama: model/parsers/qwen3coder.go; continuedev/continue/issues/10896"),
        (r"failed to parse (?:JSON:|XML:|Laguna)", "Ollama: model/parsers/qwen3.go, glm46.go, laguna.go"),
        seizes_tag=True,
    ),
    *_kind(CHOICE_IGNORED, (),
        (r"Tool choice is none, but model called a tool", "Groq: BerriAI/litellm/issues/21242"),
    ),

    # Tools, and tool_choice
    *_kind("tools_refused", (Remedy.EMULATION,),
        (r"param requires --jinja flag|Unsupported param: tools\b", "llama.cpp: seen; ggml-org/llama.cpp/issues/10920"),
        (r"does not support tools", "Ollama: seen"),
        (r"requires --(?:enable-auto-tool-choice|tool-call-parser)", "vLLM: renderers/online_renderer.py"),
        (r"No endpoints found that support tool use", "OpenRouter: evalstate/fast-agent/issues/122"),
        (r"grammar is not supported", "TGI: router/src"),
    ),
    *_kind("tools_refused", (Remedy.PLAIN_FUNCTIONS, Remedy.EMULATION),
        (r"'type' of tool must be 'function'", "llama.cpp, on /v1/responses"),
    ),
    *_kind("tool_choice_refused", (Remedy.PLAIN_CHOICE, Remedy.NO_CHOICE),
        (r"Invalid tool_choice", "llama.cpp: seen. LM Studio: lmstudio-ai/lmstudio-bug-tracker/issues/670"),
        (r"Invalid value for `(?:tool_choice|function)`", "vLLM: entrypoints/openai/chat_completion/protocol.py"),
    ),
    *_kind("tool_choice_refused", (Remedy.NO_CHOICE,),
        (r"does not support this tool_choice", "DeepSeek: deepseek-ai/DeepSeek-V3/issues/1376"),
        (r"does not support being set to required or object", "DashScope: cloudwego/eino/issues/994"),
        (r"No endpoints found that support the provided 'tool_choice'", "OpenRouter: zed-industries/zed/issues/36094"),
    ),
    *_kind("name_refused", (Remedy.PLAIN_NAMES,),
        (r"string (?:does not|should) match pattern", "OpenAI, Anthropic: github/copilot-cli/issues/2581"),
        (r"maximum length (?:of )?64\b", "decolua/9router/issues/2839"),
    ),

    # A tool's schema
    *_kind("schema_refused", (Remedy.LOOSER_SCHEMAS, Remedy.WELL_FORMED_SCHEMAS, _ELSE_EMULATE),
        (r"failed to parse grammar", "llama.cpp: ggml-org/llama.cpp/issues/25746"),
        (r"Pattern must start with", "llama.cpp: seen"),
        (r"JSON schema conversion failed.*", "llama.cpp: ggml-org/llama.cpp/issues/26930"),
    ),
    *_kind("schema_refused", (Remedy.WELL_FORMED_SCHEMAS, _ELSE_EMULATE),
        (r"Unrecognized schema|Failed to parse tools:", "llama.cpp: seen"),
        (r"cannot unmarshal .{0,200}?function\.parameters", "Ollama: seen"),
        (r"function has invalid 'parameters' schema", "SGLang: entrypoints/openai/serving_chat.py"),
    ),
    *_kind("schema_refused", (Remedy.COMMON_KEYWORDS, _ELSE_EMULATE),
        (r"features not supported by xgrammar|Failed to transform json schema|Invalid structural tag specification",
         "vLLM: v1/structured_output/backend_xgrammar.py"),
        (r"Failed to compile .{0,40}?grammar", "SGLang: constrained/grammar_manager.py"),
    ),
    *_kind("schema_refused", (_ELSE_EMULATE,),
        (r"too deeply nested or contains a cycle", "SGLang: entrypoints/openai/serving_chat.py"),
    ),
    *_kind("schema_refused", (Remedy.ONE_OBJECT,),
        (r"does not support oneOf, allOf, or anyOf at the top level", "Anthropic: langchain-ai/langchain/issues/39271"),
    ),

    # The history. Where a template refuses it in other words, the plainest form of the request mends it.
    *_kind("history_refused", (Remedy.PLAIN_HISTORY,),  # the plainest form would also change their schemas
        (r"System message must be at the beginning", "Qwen3.5: lmstudio-ai/lmstudio-bug-tracker/issues/2298"),
        (r"Unexpected role 'user' after role 'tool'", "Mistral: avante-corp/avante.nvim/issues/2695"),
        (r"must be a-z, A-Z, 0-9, with a length of 9", "Mistral: anomalyco/opencode/issues/1680"),
        (r"Not the same number of function calls and responses", "Mistral: mistralai/client-ts/issues/106"),
        (r"must be followed by tool messages", "OpenAI: github/app/issues/2248"),
        (r"empty array\. Expected an array with minimum length 1", "OpenAI: NousResearch/hermes-agent/issues/58953"),
    ),
    *_kind("role_refused", (Remedy.NO_SYSTEM_MESSAGE,),
        (r"System role not supported", "Gemma 2's template"),
    ),
    *_kind("order_refused", (Remedy.USER_LAST,),
        (r"No user query found in messages", "Qwen3.5's template: lmstudio-ai/lmstudio-bug-tracker/issues/1586"),
    ),
    *_kind("arguments_refused", (Remedy.OBJECT_ARGUMENTS,),
        (r"cannot unmarshal string .{0,200}?ToolCallFunctionArguments", "Ollama: aliasrobotics/cai/issues/76"),
        (r"Value looks like object, but can't find closing", "Ollama: seen"),
        (r"Can only get item pairs from a mapping", "templates: NotPunchnox/rkllama/issues/168"),
        (r"Tool call arguments must be a mapping", "templates: jakobhoeg/browser-ai/issues/212"),
    ),
    *_kind("turn_refused", (Remedy.NO_CHANNEL_TAGS,),
        (r"You have passed a message containing", "gpt-oss's template"),
    ),

    # Reasoning, and other fields
    *_kind("reasoning_required", (Remedy.SOME_REASONING, Remedy.THINKING_DISABLED),
        (r"in the thinking mode must be passed back|Missing `reasoning_content` field",
         "DeepSeek: MoonshotAI/kimi-cli/issues/2141, HKUDS/nanobot/issues/946"),
        (r"reasoning_content is missing", "Kimi: charmbracelet/crush/issues/2696"),
    ),
    *_kind("reasoning_refused", (Remedy.NO_REASONING,),
        (rf"reasoning_content.{{0,200}}?{_UNWANTED}|{_UNWANTED}.{{0,200}}?reasoning_content",
         "Groq, Cerebras, Mistral: janhq/jan/issues/8136"),
        (r"\bsignature\W.{0,200}?\bthinking\b|\bthinking\W+signature\b", "Messages, for a block that is not signed"),
        (r"\brs_tcp|input\[\d+\]\.content\W+array too long", "Responses, for an item that it did not make"),
    ),
    *_kind("reasoning_refused", (Remedy.NO_REASONING_BESIDE_TEXT,),
        (r"Cannot pass both content and thinking", "gpt-oss's template"),
    ),
    *_kind("signature_required", (Remedy.SIGNATURES,),
        (r"missing a thought_signature", "Gemini 3: earendil-works/pi/issues/1825"),
    ),
    *_kind("field_refused", (Remedy.NO_THINKING,), (r"does not support thinking", "Ollama: seen")),
    *_kind("field_refused", (Remedy.NO_LOGPROBS,), (r"logprobs is not supported with tools", "llama.cpp: seen")),
    *_kind("field_refused", (Remedy.NO_GRAMMAR,), (r"Cannot use custom grammar constraints", "llama.cpp: seen")),
)
# fmt: on


# Reads a server's error: its message, whatever the envelope, the fault that it names, and the model's text in it. A
# message may quote the model or the history, and either can say "does not support tools". A server speaks before it
# quotes. So only the words before a quote are searched, and of several faults in those, the first counts.

_MAX_WORDS = 4000
_MAX_ENVELOPES = 4
_NEVER_OURS = (401, 403, 408, 429)
_OF_ANOTHER_CAUSE = re.compile(
    r"(?i)api.?key|authenticat|quota|billing|credit|rate.?limit|overloaded|memory|\boom\b"
    r"|context.?(?:length|size|window|overflow)|too (?:long|large|many tokens)|max\w*_tokens"
)
_OUR_FIELDS = ("tool", "messages", "input", "system", "instructions")
_FIELD = re.compile(r"(?:body\.)?([a-z_]+)(?:[.\[][\w.\[\]]*)?")
_INNER_BODY = re.compile(r'\[?\s*\{\s*"(?:error|message|object|type|detail)"')
_TEMPLATE_SOURCE = re.compile(r"in source:\n.*\n.*\^")  # llama.cpp shows the line that raised
_QUOTE = re.compile(
    r"""raw=|last read:|["']input["']:|input_value=|tools = \[|\b(?:output|text|said|wrote|content):\s"""
    r"""|<tool_call|<function|\[TOOL_CALLS|\{\s*\\?"name\\?":"""
)
_WHOLE_TEXT = re.compile(r'Failed to parse generated text: .*? ("(?:[^"\\]|\\.)*")\Z', re.DOTALL)  # TGI
_TAIL = re.compile(r"Failed to parse input at pos \d+: (.*)", re.DOTALL)  # llama.cpp


class ServerError(NamedTuple):
    status: int
    """200 for one that came in a stream, or in a body that should have been a reply."""
    body: Any
    """JSON, or else the text."""
    fault: ServerFault | None

    @property
    def is_generation(self) -> bool:
        """Whether the model ran, so that the request itself was taken."""
        return self.fault is not None and not self.fault.remedies

    @property
    def may_be_about_tools(self) -> bool:
        """Or about the history. Not where it speaks of a key, a quota, the context's size, memory or another field."""
        error = _innermost(self.body)
        words = " ".join([_own_words(_message_of(error)), str(error.get("code")), str(error.get("type"))])
        field = _FIELD.fullmatch(str(error.get("param") or ""))
        return not (_OF_ANOTHER_CAUSE.search(words) or (field and not field[1].startswith(_OUR_FIELDS)))


def read_error(status: int, body: Any) -> ServerError:
    if status in _NEVER_OURS:
        return ServerError(status, body, None)
    error = _innermost(body)
    labels = [error[key] for key in ("param", "code", "type") if isinstance(error.get(key), str)]
    return ServerError(status, body, _fault_in("\n".join([_own_words(_message_of(error)), *labels])))


def is_error(data: object) -> bool:
    """Whether a body or an event that came under status 200 holds one."""
    return isinstance(data, dict) and (data.get("type") == "error" or bool(_holder_of(data).get("error")))


def message_in(body: Any) -> str:
    return _message_of(_innermost(body))


def generation_in(body: Any) -> str | None:
    """All that the model wrote, where the error holds that."""
    error = _innermost(body)
    if error.get("code") != "json_validate_failed" and isinstance(error.get("failed_generation"), str):  # Groq
        return str(error["failed_generation"])
    quoted = _WHOLE_TEXT.search(_message_of(error))
    text = quoted and loads(quoted[1])
    return text if isinstance(text, str) else None


def tail_in(body: Any) -> str | None:
    """What the model wrote from the place where the server's parser failed."""
    quoted = _TAIL.search(message_in(body))
    return quoted[1] if quoted else None


def _fault_in(words: str) -> ServerFault | None:
    """By where the match ends, so that a pattern that ends in `.*` counts only if no other does."""
    matches = [(re.search(fault.pattern, words, re.IGNORECASE | re.DOTALL), fault) for fault in FAULTS]
    ends = [(match.end(), fault) for match, fault in matches if match]
    return min(ends, key=lambda pair: pair[0])[1] if ends else None


def _own_words(message: str) -> str:
    words = _TEMPLATE_SOURCE.sub("", message[:_MAX_WORDS])
    quote = _QUOTE.search(words)
    return words[: quote.end()] if quote else words


def _innermost(body: Any) -> Json:
    """A router or a front end passes on the real server's body as a string inside its own."""
    error = _error_of(body)
    for _ in range(_MAX_ENVELOPES):
        inner = _error_of(_body_inside(error))
        if not _message_of(inner):
            break
        error = inner
    return error


def _body_inside(error: Json) -> Any:
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter
        return metadata["raw"]
    message = _message_of(error)
    start = _INNER_BODY.search(message, 0, _MAX_WORDS)
    if start is None:
        return None
    before = message[: start.start()]
    is_quote = _QUOTE.search(before) or _fault_in(before)
    return None if is_quote else loads(message[start.start() :])


def _error_of(body: Any) -> Json:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    error = _holder_of(body).get("error") or body if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def _holder_of(data: Json) -> Json:
    """`response.failed` has its error in the response, and OpenRouter may put one in the choice."""
    choices = data.get("choices")
    holders = [data, data.get("response"), *(choices[:1] if isinstance(choices, list) else ())]
    return next((holder for holder in holders if isinstance(holder, dict) and holder.get("error")), data)


def _message_of(error: Json) -> str:
    """Mistral's is a validator's report, under `message` or `detail`."""
    message: Any = error
    while isinstance(message, dict):
        message = message.get("message") or message.get("detail")
    return json.dumps(message) if isinstance(message, list) else str(message or "")


# Errors of the connection are told by name, since `httpx` and `httpx2` each have their own.


def is_dropped(exception: Exception | None) -> bool:
    return type(exception).__name__ in ("RemoteProtocolError", "ReadError", "ConnectionError")


def is_unreachable(exception: Exception) -> bool:
    return type(exception).__name__ in ("ConnectError", "ConnectTimeout")


# Ollama cuts a prompt that is too long for its context, tools first, and says so only in its own log.

CUT_PROMPT_WARNING = (
    "the server read only %d tokens of a longer prompt, so the model may not have seen its tools. "
    "On Ollama, raise the context: set OLLAMA_CONTEXT_LENGTH where it runs, or num_ctx in the model or the options"
)
_COUNTS = ("prompt_tokens", "input_tokens", "prompt_eval_count")
_USUAL_SIZES = tuple(2**power for power in range(10, 19))
_KEPT_AT_THE_START = 5
_MOST_CHARACTERS_PER_TOKEN = 5


def cut_length(body: Json, usage: Json) -> int | None:
    """The prompt's tokens, if they are what Ollama keeps and too few for the request.

    Up to 0.24 at least, it keeps as many as the context holds. Later versions keep half as many.
    """
    count = next((usage[key] for key in _COUNTS if isinstance(usage.get(key), int)), 0)
    options = body.get("options")
    given = options.get("num_ctx") if isinstance(options, dict) else None
    sizes = (given, given // 2) if isinstance(given, int) else _USUAL_SIZES
    if not (count and any(0 <= count - size <= _KEPT_AT_THE_START for size in sizes)):
        return None
    return count if len(dumps(body, ensure_ascii=False)) > count * _MOST_CHARACTERS_PER_TOKEN else None
