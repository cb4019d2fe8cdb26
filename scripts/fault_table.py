"""Write the table in docs/troubleshooting.md from the faults that the code knows."""

from __future__ import annotations

import re

from scripts.tables import DOCS, code, with_generated
from toolcall_parse._agent.faults import CHOICE_IGNORED, FAULTS, PARSER_FAILED, ServerFault

PAGE = DOCS / "troubleshooting.md"
WITHOUT_REMEDY = {
    PARSER_FAILED: "reads the call from the error if it is there, or else asks the model again",
    CHOICE_IGNORED: "asks the model again, without tools",
}
# What the parts of a pattern look like in a message.
IN_WORDS = {
    r"\(\?!.*?\)\)|\\b|\.\*$": "",
    r"\.\{0,\d+\}\?|\\W\+": " … ",
    r"\\W": "",
    r"\\S\+": "…",
    r"\\d\+": "0",
}
GROUP = re.compile(r"\(\?:([^()]*)\)\??")
MOST_VARIANTS = 3


def messages_of(fault: ServerFault) -> list[str]:
    """Texts that its pattern matches, as people would search for them."""
    pattern = fault.pattern
    for part, words in IN_WORDS.items():
        pattern = re.sub(part, words, pattern)
    texts = [text for variant in without_groups(pattern) for text in variant.split("|")]
    return list(dict.fromkeys(" ".join(text.replace("\\", "").split()) for text in texts))


def without_groups(pattern: str) -> list[str]:
    group = GROUP.search(pattern)
    if group is None:
        return [pattern]
    options = group[1].split("|")
    shown = options if len(options) <= MOST_VARIANTS else options[:1]
    before, after = pattern[: group.start()], pattern[group.end() :]
    return [variant for option in shown for variant in without_groups(before + option + after)]


def action_for(fault: ServerFault) -> str:
    return "; failing that, ".join(remedy.value for remedy in fault.remedies) or WITHOUT_REMEDY[fault.name]


def table() -> str:
    rows: dict[tuple[str, str], list[str]] = {}
    for fault in FAULTS:
        rows.setdefault((action_for(fault), fault.name), []).extend(messages_of(fault))
    lines = ["", "| the server says | `wrap` | name in the logs |", "| --- | --- | --- |"]
    for (action, name), messages in rows.items():
        quoted = "<br>".join(map(code, messages))
        lines.append(f"| {quoted} | {action} | `{name}` |")
    return "\n".join([*lines, ""])


def page() -> str:
    return with_generated(PAGE, table())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
