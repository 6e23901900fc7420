"""One look for all figures. Each is a small SVG panel, so that the page can lay them out for any width.

A figure begins with `new_axes` and ends with `finished`, both within `house_style`. Margins and the widths of labels
are estimated here: asking Matplotlib to measure the text would double the time to draw, and a browser uses its own
font anyway.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from workbench.common.words import terminal_safe

# A colour means the same in every figure.
LIKELIHOOD = "#1b5299"
WALD = "#7fa8d9"
POSTERIOR = "#d1600f"
PRIOR = "#7a7a7a"
NEWTON = "#2a8a5b"
INK = "#222222"
FAINT = "#d9d9d9"

# All lengths are in inches.
WIDTH = 3.5
FULL_WIDTH = 6.3  # of the text of a printed page
_RIGHT_MARGIN = 0.18
_TEXT_PADDING = 0.04
_LINE_OF_TITLE = 0.16
_LETTERS_OF_TITLE = 50  # on each line, at the usual width
_USUAL_MARGINS = 0.7  # above and below together, as the `height` of `new_axes` reckons them
_ALLOWED_OVERHANG = 0.05  # of a tick's label, beyond the figure's edge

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
    "xtick.color": "#555555",
    "xtick.major.size": 2.5,
    "xtick.labelsize": 8,
    "ytick.color": "#555555",
    "ytick.major.size": 2.5,
    "ytick.labelsize": 8,
}
_SVG_TAG = re.compile(r"<[^<>]+>")
_NEEDLESS_IN_A_TAG = re.compile(
    r'font-family:[^;"]*;? ?'  # the page has its own font
    r'|(?<=<g) id="\w+"'  # nothing refers to a group
    r"|(?<=\.\d\d)\d{3,}"  # two decimals of a point are enough
    r"|\n"
)


@contextmanager
def house_style() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own Matplotlib settings.

    Warnings are silenced, since the browser has the glyphs that Matplotlib warns it lacks.
    """
    defaults: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings(action="ignore"):
        yield


def shortened(text: str, most_letters: int) -> str:
    """Return a text on one line, cut short with an ellipsis if need be."""
    text = terminal_safe(" ".join(text.split()))
    return text if len(text) <= most_letters else text[: most_letters - 1] + "…"


def new_axes(
    title: str, height: float = 2.2, left: float = 0.55, x_label: str = "", y_label: str = "", width: float = WIDTH
) -> Axes:
    """Return the axes of a new figure.

    The figure's first three texts are its title, its x label and its y label, and other functions here rely on that.

    Parameters
    ----------
    height
        The figure's height in inches. It is adjusted for the title's lines and the x label, so the axes keep theirs.
    left
        The left margin in inches. `finished` widens it if the ticks' labels need more.
    width
        The figure's width in inches. One that is wider than `WIDTH` has a row of the page to itself.
    """
    letters = round(_LETTERS_OF_TITLE * width / WIDTH)
    title_lines = textwrap.wrap(shortened(title, 2 * letters), letters, break_on_hyphens=False)
    top = 0.12 + _LINE_OF_TITLE * len(title_lines)
    bottom = 0.44 if x_label else 0.28
    height += top + bottom - _USUAL_MARGINS
    figure = Figure((width, height))
    FigureCanvasSVG(figure)
    axes = figure.add_axes(
        (left / width, bottom / height, 1 - (left + _RIGHT_MARGIN) / width, 1 - (top + bottom) / height)
    )
    centre = (left + width - _RIGHT_MARGIN) / 2 / width
    middle = (bottom + height - top) / 2 / height
    figure.text(0.01, 1 - _TEXT_PADDING / height, "\n".join(title_lines), va="top", weight="bold", color=INK)
    figure.text(centre, _TEXT_PADDING / height, shortened(x_label, 56), ha="center", va="bottom", color=INK)
    figure.text(0.0, middle, shortened(y_label, 30), rotation=90, ha="left", va="center", color=INK)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(_round_ticks())
        axis.set_label_coords(0, 0)  # so that Matplotlib measures nothing to place its own empty label
    return axes


def _round_ticks() -> MaxNLocator:
    return MaxNLocator(4, steps=[1, 2, 5, 10])


def use_log_scale(axes: Axes, direction: Literal["x", "y"] = "x") -> None:
    """Make an axis logarithmic, with plain numbers at ticks that suit its present range."""
    axis: Axis
    if direction == "x":
        axes.set_xscale("log")
        axis = axes.xaxis
    else:
        axes.set_yscale("log")
        axis = axes.yaxis
    low, high = axis.get_view_interval()
    if high < 5 * low:
        axis.set_major_locator(_round_ticks())
    else:
        multiples = (1.0, 2.0, 5.0) if high < 150 * low else (1.0,)  # of each power of ten
        axis.set_major_locator(LogLocator(subs=multiples, numticks=6))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def label_rows(axes: Axes, names: list[str], most_lines: int = 2) -> None:
    """Put names in place of the y axis, at the heights 0, −1, −2 and so on."""
    labels = [textwrap.fill(shortened(name, 200), 24, max_lines=most_lines, placeholder="…") for name in names]
    axes.set_yticks(-np.arange(len(names)), labels)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


class _Mark(NamedTuple):
    colour: str
    is_dashed: bool


@dataclass(frozen=True, eq=False)
class Panel:
    """A finished figure, for the page or for print. Either is to be drawn within `house_style`."""

    axes: Axes
    description: str  # for a screen reader

    @property
    def title(self) -> str:
        """The title, on one line."""
        return " ".join(self.axes.figure.texts[0].get_text().split())

    def draws(self, colour: str | None, style: str) -> bool:
        """Return whether the figure has such a mark, so that a legend should name it. With no colour, any will do."""
        return any(colour in (None, mark.colour) and mark.is_dashed == (style == "dashed") for mark in self._marks)

    @cached_property
    def _marks(self) -> set[_Mark]:
        axes: Any = self.axes
        marks = set()
        for line in axes.lines:
            if np.isfinite(line.get_xydata()).all(axis=1).any():
                marks.add(_Mark(to_hex(line.get_color()), is_dashed=line.get_linestyle() == "--"))
        colours = [patch.get_facecolor() for patch in axes.patches[:1]]
        for collection in axes.collections:
            if any(path.vertices.size and np.isfinite(path.vertices).all() for path in collection.get_paths()):
                colours += collection.get_edgecolor()[:1].tolist()
        return marks | {_Mark(to_hex(colour), is_dashed=False) for colour in colours}

    @cached_property
    def svg(self) -> Markup:
        """The figure as a compact <svg> element, which takes its size and its font from the page."""
        file = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        # Only the SVG canvas has this method, and Matplotlib gives it no types.
        self.axes.figure.canvas.print_svg(file, metadata=no_metadata)  # type: ignore[attr-defined]
        source = file.getvalue()
        view_box = re.findall(r'viewBox="[^"]*"', source)[0]
        body = source[source.index(">", source.index("<svg")) + 1 :]
        body = _SVG_TAG.sub(lambda tag: _NEEDLESS_IN_A_TAG.sub("", tag.group()), body)
        body = re.sub(r">\s+<", "><", body)
        css_class = ' class="wide"' if _width_of(self.axes) > WIDTH else ""
        element = Markup('<svg role="img"{} aria-label="{}" {}>{}')
        return element.format(Markup(css_class), terminal_safe(self.description), Markup(view_box), Markup(body))


def finished(axes: Axes, description: str) -> Panel:
    """Return the figure as a panel, once its ticks' labels have been made to fit."""
    _widen_left_margin(axes)
    _thin_x_ticks(axes)
    return Panel(axes, description)


class _Tick(NamedTuple):
    value: float
    label: str


def _visible_ticks(axis: Axis) -> list[_Tick]:
    low, high = sorted(axis.get_view_interval())
    values = list(axis.get_majorticklocs())
    labels = axis.get_major_formatter().format_ticks(values)
    return [_Tick(value, label) for value, label in zip(values, labels, strict=True) if low <= value <= high]


def _letter_width(letter: str) -> float:
    """Return a letter's width in ems, in the widest font that a browser is likely to use."""
    if letter in " .,:il|":
        return 0.33
    is_east_asian = ord(letter) > 0x2E80
    return 1.0 if is_east_asian else 0.62


def _width_of(axes: Axes) -> float:
    return float(axes.figure.bbox.width / axes.figure.dpi)


def text_width(text: str) -> float:
    """Return the most that a text of 8 points is likely to need, in inches."""
    ems = max(sum(map(_letter_width, line)) for line in text.splitlines() or [""])
    return ems / 9  # an em of 8 points is a ninth of an inch


def _widen_left_margin(axes: Axes) -> None:
    _, x_label, y_label = axes.figure.texts[:3]
    margin = max((text_width(tick.label) for tick in _visible_ticks(axes.yaxis)), default=0.0) + 0.1
    if y_label.get_text():
        margin += 0.17
    left = margin / _width_of(axes)
    box = axes.get_position()
    if left > box.x0:
        axes.set_position((left, box.y0, box.x1 - left, box.height))
        rightmost_centre = 1 - text_width(x_label.get_text()) / _width_of(axes) / 2
        x_label.set_x(min((left + box.x1) / 2, rightmost_centre))


def _thin_x_ticks(axes: Axes) -> None:
    ticks = _visible_ticks(axes.xaxis)
    kept = _ticks_that_fit(axes, ticks) if ticks else []
    if 0 < len(kept) < len(ticks):
        axes.xaxis.set_major_locator(FixedLocator([tick.value for tick in kept]))
        formatter = FixedFormatter([tick.label for tick in kept])
        formatter.set_offset_string(axes.xaxis.get_major_formatter().get_offset())
        axes.xaxis.set_major_formatter(formatter)


def _ticks_that_fit(axes: Axes, ticks: list[_Tick]) -> list[_Tick]:
    """Return every nth tick that lies within the figure, for the least n at which no labels overlap.

    The tick of no effect, 0 or on a log scale 1, is among them if there is one.
    """
    _, top = axes.get_ylim()
    centres = axes.transData.transform([(tick.value, top) for tick in ticks])[:, 0] / axes.figure.dpi
    half_widths = np.array([text_width(tick.label) / 2 + 0.03 for tick in ticks])
    inside = np.flatnonzero(
        (centres + half_widths < _width_of(axes) + _ALLOWED_OVERHANG) & (centres - half_widths > -_ALLOWED_OVERHANG)
    )
    no_effect = 1 if axes.get_xscale() == "log" else 0
    anchor = next((position for position, i in enumerate(inside) if ticks[i].value == no_effect), 0)
    for step in range(1, len(inside) + 1):
        kept = inside[anchor % step :: step]
        if (np.diff(centres[kept]) >= half_widths[kept][1:] + half_widths[kept][:-1]).all():
            return [ticks[i] for i in kept]
    return []
