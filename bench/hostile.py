"""Is the cost linear on hostile input? The time per character at 1 MB, as a multiple of that at 10 KB."""

from __future__ import annotations

import sys
import time

from toolcall_parse import StreamParser, Toolset, extract

MEMORY_CAP = 1 << 30
SIZES = (10_000, 100_000, 1_000_000)
MAX_GROWTH = 3  # a quadratic cost would show as 100
PARAMETERS = {"properties": {"k": {"type": "string"}, "j": {"type": "string"}}}
TOOLS = Toolset([{"name": name, "parameters": PARAMETERS} for name in ["f", *(f"job_{n}" for n in range(199))]])
JSON = '<tool_call>{"name": "f", "arguments": {"k": '
XML = "<tool_call>\n<function=f>\n<parameter=k>\n"
# A start, and what repeats after it.
INPUTS = {
    "openers": ("", "<tool_call>"),
    "openers with a body": ("", '<tool_call>{"name": '),
    "unclosed tagged calls": ("", "<function=f>\n<parameter=k>\nv\n</function>\n"),
    "reasoning openers": ("", "a <think>"),
    "brackets in prose": ("", "["),
    "brackets in a value": (JSON, "[{"),
    "unmarked objects": ("", '{"name": "g", "arguments": {"k":\n'),
    "damaged calls": ("", '<function=f>{"k": "v",}</function>'),
    "unfinished drafts": ("<think>", "<function=f><parameter=k></think><think>"),
    "Python calls": ("", "[f(k=\n"),
    "quotes": (JSON, '"'),
    "quotes and brackets": (JSON + '"', '[" '),
    "list items": (JSON + "[", "1 "),
    "backticks": ("", "`"),
    "backticks and markers": ("", "`` <tool_call> ` "),
    "fences": ("a\n", "```json\n{"),
    "whitespace": (JSON, " \n"),
    "closers in a string": (JSON + '"', "</tool_call>"),
    "closers in a tag": (XML, "</parameter>x"),
    "call ends in a tag": (XML, "</function>\n"),
    "parameters in a tag": (XML, "\n<parameter=j>"),
    "Gemma's braces": ("<|tool_call>call:f{k:", "a,<"),
    "names": ("", "job_1 job_19. "),
    "improvised calls": ("", 'job_7(k="v");'),
    "improvised calls in prose": ("", 'So.\njob_7({"k": "v"})\n'),
    "unclosed improvised calls": ("", "So.\njob_7(k=["),
    "names as tags": ("", "<job_7>a\n"),
    "decoration": ("", "<call> [tool:\n"),
    "parameters with no name": ("", "<parameter=k>v\n"),
}


def whole(text: str) -> None:
    extract(text, TOOLS)


def streamed(text: str) -> None:
    parser = StreamParser(TOOLS)
    for start in range(0, len(text), 4):
        parser.feed(text[start : start + 4])
    parser.close()


def main() -> int:
    import resource  # not on Windows, where the tests still use the inputs

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    print(f"{'input':28}{'':10}µs per character at 10 KB, 100 KB, 1 MB; growth")
    worst = 0.0
    for name in sys.argv[1:] or INPUTS:
        start, unit = INPUTS[name]
        for parse in (whole, streamed):
            parse(start + unit * 50)  # patterns compile on first use
            costs = []
            for size in SIZES:
                text, began = start + unit * (size // len(unit)), time.process_time()
                parse(text)
                costs.append((time.process_time() - began) / len(text) * 1e6)
            worst = max(worst, growth := costs[-1] / costs[0])
            print(f"{name:28}{parse.__name__:10}{''.join(f'{cost:9.3f}' for cost in costs)}{growth:9.1f}×", flush=True)
    print(f"worst growth {worst:.1f}×, under a memory cap of {MEMORY_CAP >> 20} MiB")
    return int(worst > MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
