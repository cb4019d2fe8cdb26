"""Does ordinary text turn into calls? Every Markdown, Python and JSON file of this environment, as a reply."""

from __future__ import annotations

import sys
from collections import Counter
from pathlib import Path

from toolcall_parse import Toolset, extract

TOOLS = Toolset([{"name": name, "parameters": {"type": "object"}} for name in ("read", "search", "open", "print")])


def main() -> int:
    root, tally = Path(sys.argv[1] if sys.argv[1:] else sys.prefix), Counter[str]()
    for path in sorted(root.rglob("*")):
        if path.suffix not in (".md", ".py", ".json") or not path.is_file():
            continue
        text = path.read_text(encoding="utf-8", errors="replace")
        result = extract(text, TOOLS)
        tally.update(files=1, characters=len(text), calls=len(result.tool_calls), rejections=len(result.rejected))
        tally["files with changed content"] += (result.content or "") != text
        for call in result.tool_calls:
            print(f"call       {path.relative_to(root)}: {text[slice(*call.span or (0,))][:100]!r}")
        for rejection in result.rejected:
            print(f"{rejection.reason:10} {path.relative_to(root)}: {rejection.raw[:100]!r}")
    print(", ".join(f"{count:,} {what}" for what, count in tally.items()))
    return int(tally["calls"] > 0)


if __name__ == "__main__":
    sys.exit(main())
