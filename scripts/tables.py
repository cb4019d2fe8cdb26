"""What the scripts that write tables into the docs have in common."""

from __future__ import annotations

from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
MARK = "<!-- `make docs` writes everything below this line. -->\n"


def code(text: str) -> str:
    """The text as inline code that fits in a table's cell."""
    text = text.strip().replace("\n", "⏎").replace("|", "\\|")
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def with_generated(page: Path, generated: str) -> str:
    """The page's text, with a new part below its mark."""
    return page.read_text(encoding="utf-8").partition(MARK)[0] + MARK + generated
