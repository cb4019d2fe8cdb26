"""`--explain`: the reply's text with each call marked, then what became of each."""

from __future__ import annotations

from .._results import Extraction, RejectedCall, ToolCall, verdicts_of
from .terminal import printable

_GREEN, _RED, _DIM = "32", "31", "2"


def explain(text: str, result: Extraction, *, colour: bool) -> str:
    def paint(code: str, piece: str) -> str:
        return f"\x1b[{code}m{piece}\x1b[0m" if colour else piece

    verdicts = sorted(verdicts_of(result), key=lambda verdict: verdict.span or (-1, -1))
    marked, notes, position = [], [], 0
    for number, verdict in enumerate(verdicts, 1):
        code = _GREEN if isinstance(verdict, ToolCall) else _RED
        if span := verdict.span:
            marked += [printable(text[position : span[0]]), paint(code, f"⟦{number} {printable(text[slice(*span)])}⟧")]
            position = span[1]
        headline, details = _describe(verdict)
        notes += [paint(code, f"{number} {printable(headline)}"), paint(_DIM, f"  {printable(details)}")]
    marked.append(printable(text[position:]))
    summary = (
        f"{len(result.tool_calls)} accepted, {len(result.rejected)} rejected; finish reason {result.finish_reason}"
    )
    return "\n\n".join(filter(None, ["".join(marked).strip("\n"), "\n".join(notes), printable(summary)]))


def _describe(verdict: ToolCall | RejectedCall) -> tuple[str, str]:
    if isinstance(verdict, RejectedCall):
        return f"rejected: {verdict.reason}", verdict.message
    origin = f"format {verdict.format}" if verdict.format else "parsed by the server"
    repairs = f"repairs: {', '.join(verdict.repairs)}" if verdict.repairs else "no repairs"
    return f"{verdict.function.name} {' '.join(verdict.function.arguments.splitlines())}", f"{origin}; {repairs}"
