"""A figure as a file, at the size and the resolution that journals ask for."""

import io

from matplotlib.lines import Line2D

from workbench.report.export.paper import Picture
from workbench.report.figures.canvas import INK

MAKER = "Likelihood workbench export"
DOTS_PER_INCH = 600


def rendered(picture: Picture, kind: str) -> bytes:
    """As png or pdf, with its legend beneath."""
    figure, file = picture.panel.axes.get_figure(root=True), io.BytesIO()
    assert figure
    if len(picture.keys) > 1:
        lines = [
            Line2D([], [], color=colour or INK, linestyle=style, label=text) for text, colour, style in picture.keys
        ]
        figure.legend(handles=lines, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, fontsize=8)
    metadata = {"Creator": MAKER, "CreationDate": None} if kind == "pdf" else {"Software": MAKER}
    figure.savefig(file, format=kind, dpi=DOTS_PER_INCH, bbox_inches="tight", facecolor="white", metadata=metadata)
    return file.getvalue()
