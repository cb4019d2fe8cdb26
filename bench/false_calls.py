"""Does ordinary text turn into calls? Every Markdown, Python and JSON file of this environment, as a reply.

An unmarked call counts only at a reply's edge, which a whole file seldom tests. So each paragraph
and fenced code block of the Markdown is a reply too. Out of its context such a piece may really be
a call, so only the whole files decide the exit status.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from toolcall_parse import Toolset, extract

TOOLS = Toolset([{"name": name, "parameters": {"type": "object"}} for name in ("read", "search", "open", "print")])
EXAMPLES = 5  # of the calls in pieces, and of each reason for a rejection

_FENCED = re.compile(r"^ *(`{3,}|~{3,})[^`\n]*\n.*?^ *\1[ \t]*$", re.MULTILINE | re.DOTALL)
_BLANK_LINE = re.compile(r"\n\s*\n")


class Survey:
    """What came of one kind of reply."""

    def __init__(self, kind: str, examples: int | None = None) -> None:
        self._kind = kind
        self._limit = examples
        self._findings: dict[str, list[str]] = {}
        self.tally = Counter({kind: 0, "characters": 0, "calls": 0, "rejections": 0, "with changed content": 0})

    def read(self, text: str, origin: Path) -> None:
        result = extract(text, TOOLS)
        self.tally[self._kind] += 1
        self.tally.update(characters=len(text), calls=len(result.tool_calls), rejections=len(result.rejected))
        self.tally["with changed content"] += (result.content or "") != text
        for call in result.tool_calls:
            self._note("call", origin, text[slice(*call.span or (0,))])
        for rejection in result.rejected:
            self._note(rejection.reason, origin, rejection.raw)

    def report(self) -> None:
        print(", ".join(f"{count:,} {what}" for what, count in self.tally.items()))
        for verdict, findings in sorted(self._findings.items()):
            shown = findings[: self._limit]
            for finding in shown:
                print(f"  {verdict:10} {finding}")
            if len(findings) > len(shown):
                print(f"  {verdict:10} and {len(findings) - len(shown):,} more")

    def _note(self, verdict: str, origin: Path, text: str) -> None:
        self._findings.setdefault(verdict, []).append(f"{origin}: {text[:100]!r}")


def pieces_of(markdown: str) -> Iterator[tuple[str, str]]:
    """Each piece, after its kind."""
    for block in _FENCED.finditer(markdown):
        yield "code blocks", block[0].strip()
    for paragraph in _BLANK_LINE.split(_FENCED.sub("\n", markdown)):
        if paragraph.strip():
            yield "paragraphs", paragraph.strip()


def main() -> int:
    root = Path(sys.argv[1] if sys.argv[1:] else sys.prefix)
    files = Survey("files")
    pieces = {kind: Survey(kind, EXAMPLES) for kind in ("paragraphs", "code blocks")}
    seen: set[str] = set()
    for path in sorted(root.rglob("*")):
        # A package's README is installed as its METADATA.
        is_markdown = path.suffix == ".md" or path.name == "METADATA"
        is_read_whole = path.suffix in (".md", ".py", ".json")
        if not (is_markdown or is_read_whole) or not path.is_file():
            continue
        text = path.read_text(encoding="utf-8", errors="replace")
        origin = path.relative_to(root)
        if is_read_whole:
            files.read(text, origin)
        for kind, piece in pieces_of(text) if is_markdown else ():
            if piece not in seen:
                seen.add(piece)
                pieces[kind].read(piece, origin)
    for survey in (files, *pieces.values()):
        survey.report()
    return int(files.tally["calls"] > 0)


if __name__ == "__main__":
    sys.exit(main())
