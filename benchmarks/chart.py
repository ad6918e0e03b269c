"""The README's chart."""

import matplotlib.pyplot as plt

from benchmarks.report import PAGE, Cell

BLUE, GREY = "#2166ac", "#9aa3ad"


def draw(cells: list[Cell]) -> None:
    """A panel for each batch size, in which each model's fastest peer has a bar of length 1."""
    sizes = sorted({cell.rows for cell in cells})
    figure, panels = plt.subplots(1, len(sizes), figsize=(11.5, 3.3), sharey=True, sharex=True)
    for panel, size in zip(panels, sizes, strict=True):
        own = [cell for cell in cells if cell.rows == size]
        places = range(len(own))
        ours = panel.barh(
            [place - 0.2 for place in places], [cell.ratio for cell in own], 0.38, color=BLUE
        )
        theirs = panel.barh([place + 0.2 for place in places], 1, 0.38, color=GREY)
        panel.bar_label(ours, [f"Weald {cell.ratio:.1f}x" for cell in own], padding=3, size=9)
        panel.bar_label(theirs, [cell.peer for cell in own], padding=3, size=9, color="#555")
        panel.set_title(f"{size:,} row{'s' * (size > 1)} a call", loc="left", size=11)
        panel.set(xticks=[], yticks=places, yticklabels=[cell.case for cell in own])
        panel.tick_params(length=0)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panel.set(xlim=(0, 1.6 * max(cell.ratio for cell in cells)), ylim=(len(own) - 0.4, -0.6))
    figure.supxlabel(
        "Speed on one core, relative to the fastest peer for that model and size", size=10
    )
    figure.savefig(PAGE.parent / "pictures" / "speed.png", dpi=110, bbox_inches="tight")
