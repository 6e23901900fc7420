"""One look for all figures. Each is a small SVG panel, so that the page can lay them out for any width."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from workbench.common.words import plain

LIKELIHOOD, WALD, POSTERIOR, PRIOR, INK, FAINT = "#1b5299", "#7fa8d9", "#d1600f", "#7a7a7a", "#222222", "#d9d9d9"
NEWTON = "#2a8a5b"
WIDTH = 3.5  # inches

_STYLE: Any = {
    "pdf.fonttype": 42,  # journals refuse Type 3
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
    lines = textwrap.wrap(short(title, 100), 50, break_on_hyphens=False)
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
    subs = (1.0, 2.0, 5.0) if high < 150 * low else (1.0,)
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]) if high < 5 * low else LogLocator(subs=subs, numticks=6))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


@dataclass(frozen=True, eq=False)
class Panel:
    """A finished figure, for the page or for print. Either is drawn within `house_style`."""

    axes: Axes
    description: str

    @property
    def title(self) -> str:
        return " ".join(self.axes.figure.texts[0].get_text().split())

    def draws(self, colour: str | None, style: str) -> bool:
        """Whether a legend should name such marks. With no colour, any will do."""
        return any(colour in (None, own) and is_dashed == (style == "dashed") for own, is_dashed in self._marks)

    @cached_property
    def _marks(self) -> set[tuple[str, bool]]:
        axes: Any = self.axes
        lines = [line for line in axes.lines if np.isfinite(line.get_xydata()).all(axis=1).any()]
        others = [patch.get_facecolor() for patch in axes.patches[:1]]
        for collection in axes.collections:
            if any(path.vertices.size and np.isfinite(path.vertices).all() for path in collection.get_paths()):
                others += collection.get_edgecolor()[:1].tolist()
        found = {(to_hex(line.get_color()), line.get_linestyle() == "--") for line in lines}
        return found | {(to_hex(colour), False) for colour in others}

    @cached_property
    def svg(self) -> Markup:
        text = io.StringIO()
        self.axes.figure.canvas.print_svg(text, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))  # type: ignore[attr-defined]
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
            plain(self.description), Markup(view), Markup(re.sub(r">\s+<", "><", body))
        )


def finished(axes: Axes, description: str) -> Panel:
    _make_room(axes)
    _thin_ticks(axes)
    return Panel(axes, description)


def _ticks(axis: Axis) -> tuple[list[float], list[str]]:
    low, high = sorted(axis.get_view_interval())
    places = axis.get_majorticklocs()
    shown = zip(places, axis.get_major_formatter().format_ticks(list(places)), strict=True)
    kept = [(place, text) for place, text in shown if low <= place <= high]
    return [place for place, _ in kept], [text for _, text in kept]


def _inches(text: str) -> float:
    """Its width, in the widest font that a browser is likely to use."""
    lines = text.splitlines() or [""]
    return max(sum(0.33 if c in " .,:il|" else 1.0 if ord(c) > 0x2E80 else 0.62 for c in line) for line in lines) / 9


def _make_room(axes: Axes) -> None:
    """For the labels at the left."""
    box, has_title = axes.get_position(), any(text.get_rotation() and text.get_text() for text in axes.figure.texts)
    needed = (max(map(_inches, _ticks(axes.yaxis)[1]), default=0.0) + 0.1 + 0.17 * has_title) / WIDTH
    if needed > box.x0:
        axes.set_position((needed, box.y0, box.x1 - needed, box.height))
        axes.figure.texts[1].set_x(min((needed + box.x1) / 2, 1 - _inches(axes.figure.texts[1].get_text()) / WIDTH / 2))


def _thin_ticks(axes: Axes) -> None:
    places, texts = _ticks(axes.xaxis)
    at = (
        axes.transData.transform([(place, axes.get_ylim()[1]) for place in places] or np.empty((0, 2)))[:, 0]
        / axes.figure.dpi
    )
    halves = np.array([_inches(text) / 2 + 0.03 for text in texts])
    fits = np.flatnonzero((at + halves < WIDTH + 0.05) & (at - halves > -0.05))
    for step in range(1, len(fits) + 1):
        # From the tick of no effect, if there is one.
        first = next((i % step for i, own in enumerate(fits) if places[own] == (axes.get_xscale() == "log")), 0)
        kept = fits[first::step]
        if (np.diff(at[kept]) >= halves[kept][1:] + halves[kept][:-1]).all():
            if len(kept) < len(places):
                axes.xaxis.set_major_locator(FixedLocator([places[i] for i in kept]))
                offset = axes.xaxis.get_major_formatter().get_offset()
                axes.xaxis.set_major_formatter(formatter := FixedFormatter([texts[i] for i in kept]))
                formatter.set_offset_string(offset)
            return
