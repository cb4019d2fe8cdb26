"""Cost per chunk against the size of the call."""

from __future__ import annotations

from matplotlib.figure import Figure


def draw(curves: dict[str, dict[str, dict[int, float]]], path: str) -> None:
    """`curves` holds seconds by format, parser and size."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True)
    for panel, (format, by_parser) in zip(panels, curves.items(), strict=True):
        for name, costs in by_parser.items():
            style = {"label": "toolcall-parse", "linewidth": 2.5} if name == "ours" else {"label": name}
            panel.loglog(list(costs), [seconds * 1e6 for seconds in costs.values()], marker="o", **style)
        panel.set(title=format, xlabel="characters in the call")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("µs per 4-character chunk")
    panels[0].legend()
    figure.savefig(path, dpi=100)
