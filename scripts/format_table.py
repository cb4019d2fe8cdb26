"""Write the tables in docs/reference/formats.md from the specs."""

from __future__ import annotations

from scripts.tables import DOCS, code, with_generated
from toolcall_parse._core.formats.markers import CHANNELS, END_TOKENS, LAST_TOKENS
from toolcall_parse._core.formats.selection import FORMATS
from toolcall_parse._core.templates import fill
from toolcall_parse.testing import render

PAGE = DOCS / "reference" / "formats.md"


def tables() -> str:
    lines = []
    for kind in dict.fromkeys(format.body.kind for format in FORMATS.values()):
        lines += [
            "",
            f"## {kind[0].upper()}{kind[1:]}",
            "",
            "| format | models | example |",
            "| --- " * 3 + "|",
        ]
        for name, format in FORMATS.items():
            if format.body.kind == kind:
                example = code(render([("f", {"k": "v"})], name))
                lines.append(f"| {name}{'' if format.marking else '†'} | {format.models} | {example} |")
    for heading, is_reasoning in (("Reasoning", True), ("Channels of content", False)):
        lines += ["", f"## {heading}", ""]
        channels = [channel for channel in CHANNELS if channel.is_reasoning is is_reasoning]
        lines += [f"- {code(fill(channel.opener))} to {code(fill(channel.closers[0]))}" for channel in channels]
    lines += ["", "## End-of-turn tokens", "", " ".join(f"`{token}`" for token in [*END_TOKENS, *LAST_TOKENS])]
    return "\n".join([*lines, ""])


def page() -> str:
    return with_generated(PAGE, tables())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
