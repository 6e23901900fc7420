"""One look for all figures. Each is a small SVG panel, so that the page can lay them out for any width."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from workbench.plain import plain

LIKELIHOOD, WALD, POSTERIOR, PRIOR, INK, FAINT = "#1b5299", "#7fa8d9", "#d1600f", "#7a7a7a", "#222222", "#d9d9d9"
WIDTH = 3.5  # inches

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "workbench",
    "text.parse_math": False,  # a name such as $x$ stays as it was typed
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.linewidth": 0.6,
    "axes.facecolor": "none",
    "axes.formatter.useoffset": False,
    "figure.facecolor": "none",
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in (("color", "#555555"), ("major.size", 2.5), ("labelsize", 8))
    },
}


@contextmanager
def house_style() -> Iterator[None]:
    """Whatever the user's own Matplotlib settings. The browser has the glyphs that Matplotlib warns it lacks."""
    defaults: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings(action="ignore"):
        yield


def short(text: str, most: int = 44) -> str:
    text = plain(" ".join(text.split()))
    return text if len(text) <= most else text[: most - 1] + "…"


def panel(title: str, height: float = 2.2, left: float = 0.55, x: str = "", y: str = "") -> Axes:
    """Margins are fixed, in inches: working them out from the text would double the time to draw."""
    lines = textwrap.wrap(short(title, 100), 50)
    top, bottom = 0.12 + 0.16 * len(lines), 0.44 if x else 0.28
    height += top + bottom - 0.7
    figure = Figure((WIDTH, height))
    FigureCanvasSVG(figure)
    axes = figure.add_axes((left / WIDTH, bottom / height, 1 - (left + 0.18) / WIDTH, 1 - (top + bottom) / height))
    figure.text(0.01, 1 - 0.04 / height, "\n".join(lines), va="top", weight="bold", color=INK)
    figure.text((left + WIDTH - 0.18) / 2 / WIDTH, 0.04 / height, short(x, 56), ha="center", va="bottom", color=INK)
    figure.text(0.0, (bottom + height - top) / 2 / height, short(y, 30), rotation=90, ha="left", va="center", color=INK)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axis.set_label_coords(0, 0)
    return axes


def logarithmic(axes: Axes, which: str = "x") -> None:
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(
        matplotlib.ticker.LogLocator(subs=(1.0, 2.0, 5.0) if high < 150 * low else (1.0,), numticks=6)
    )
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def svg(axes: Axes, description: str) -> Markup:
    text = io.StringIO()
    axes.figure.canvas.print_svg(text, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))  # type: ignore[attr-defined]
    source = text.getvalue()
    view = re.findall(r'viewBox="[^"]*"', source)[0]
    body = source[source.index(">", source.index("<svg")) + 1 :]
    # The page's own font, and fewer bytes: no group ids, and two decimals of a point.
    body = re.sub(
        r"<[^<>]+>",
        lambda tag: re.sub(r"font-family:[^;\"]*;? ?|(?<=<g) id=\"\w+\"|(?<=\.\d\d)\d{3,}|\n", "", tag.group()),
        body,
    )
    return Markup('<svg role="img" aria-label="{}" {}>{}').format(
        plain(description), Markup(view), Markup(re.sub(r">\s+<", "><", body))
    )
