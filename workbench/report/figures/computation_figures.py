"""Figures of the computation: the optimiser's path to the maximum, and the traces of the sampler's chains."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.common.arrays import Array
from workbench.report.figures.canvas import (
    INK,
    LIKELIHOOD,
    NEWTON,
    POSTERIOR,
    PRIOR,
    WALD,
    Panel,
    finished,
    new_axes,
    shortened,
    use_log_scale,
)
from workbench.results.records.report_data import Climb, ParameterCurves, SearchPath, Surface

_CONTOURS = (-1000, -300, -100, -30, -12, -6, -3, -1, -0.25)  # of the log-likelihood less its maximum
_LOWEST_HEIGHT = -1e6  # stands for −∞, where no contour could be drawn
_LEAST_GAIN = 1e-10  # stands for 0 on a log scale
_MANY_STEPS = 200  # from which a path's steps are not marked
_NUMBERED_STEPS = 3
_ROOM_FOR_A_NUMBER = 0.05  # the length of a step, as a share of the picture
_TRACES_IN_A_PANEL = 6


def search_paths(title: str, search: SearchPath) -> list[Panel]:
    """Return the search that was made and, if it was recorded, Newton-Raphson's own from the same start."""
    panels = [_search_path(title, search)]
    if search.climb:
        panels.append(_newton_path(title, search, search.climb))
    return panels


def _search_path(title: str, search: SearchPath) -> Panel:
    axes = _landscape(f"{title}: the search", search.surface)
    path = _path_on_landscape(search, search.surface.path if search.surface else (), search.values)
    handover = search.newton_from
    axes.plot(*path[:, :handover], "o-" if handover < _MANY_STEPS else "-", color=PRIOR, linewidth=0.9, markersize=2.5)
    axes.plot(*path[:, handover:], "o-", color=LIKELIHOOD, linewidth=0.9, markersize=3)
    return _finish_path(axes, path, search.surface, "The optimiser's path")


def _newton_path(title: str, search: SearchPath, climb: Climb) -> Panel:
    axes = _landscape(f"{title}: Newton-Raphson alone", search.surface)
    path = _path_on_landscape(search, climb.path, climb.values)
    axes.plot(*path, "o-", color=NEWTON, linewidth=1, markersize=3)
    extent = np.array([[np.ptp(axes.get_xlim())], [np.ptp(axes.get_ylim())]])
    lengths = np.linalg.norm(np.diff(path, axis=1) / extent, axis=0)
    for step, length in enumerate(lengths[:_NUMBERED_STEPS], 1):
        if search.surface is None or not length > _ROOM_FOR_A_NUMBER:
            break
        axes.annotate(str(step), tuple(path[:, step]), (2, -10), textcoords="offset points", color=NEWTON)
    return _finish_path(axes, path, search.surface, "Newton-Raphson's own climb")


def _landscape(title: str, surface: Surface | None) -> Axes:
    """Return axes with the log-likelihood of one or two parameters. With more, the axes are for the gain by step."""
    if surface is None:
        axes = new_axes(title, left=0.65, x_label="Step", y_label="Log-likelihood still to gain")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    elif len(surface.axes) == 1:
        axes = new_axes(title, left=0.65, x_label=surface.labels[0], y_label="Log-likelihood − maximum")
        axes.plot(surface.axes[0], surface.values, color=WALD, linewidth=1)
    else:
        x, y = surface.axes
        axes = new_axes(title, left=0.65, x_label=surface.labels[0], y_label=surface.labels[1])
        heights = np.maximum(np.array(surface.values).reshape(len(y), -1), _LOWEST_HEIGHT)
        axes.contour(x, y, heights, _CONTOURS, colors=WALD, linewidths=0.7, linestyles="solid")
    return axes


def _path_on_landscape(search: SearchPath, coordinates: Sequence[Sequence[float]], logliks: Sequence[float]) -> Array:
    """Return a path's x and y on the axes of `_landscape`, as two rows."""
    maximum = max(search.values)
    if search.surface is None:
        return np.array([np.arange(len(logliks)), np.maximum(maximum - np.array(logliks), _LEAST_GAIN)])
    if len(search.surface.axes) == 1:
        return np.array([coordinates[0], np.array(logliks) - maximum])
    return np.array(coordinates)


def _finish_path(axes: Axes, path: Array, surface: Surface | None, description: str) -> Panel:
    start = path[:, 0]
    axes.plot(*start, "s", color=INK, markerfacecolor="white")
    if surface is None:
        use_log_scale(axes, "y")
    return finished(axes, description)


def traces(title: str, curves: Sequence[ParameterCurves], parameter_count: int) -> list[Panel]:
    """Return the chains of each parameter that has them saved. The title says if that is not every parameter."""
    traced = [parameter for parameter in curves if parameter.traces]
    if len(traced) < parameter_count:
        title += f" ({len(traced)} of {parameter_count:,} parameters)"
    return [_trace_panel(title, parameters) for parameters in batched(traced, _TRACES_IN_A_PANEL)]


def _trace_panel(title: str, parameters: Sequence[ParameterCurves]) -> Panel:
    axes = new_axes(title, height=0.75 + 0.5 * len(parameters), left=0.08, x_label="Draws, chain after chain")
    chain_count = len(parameters[-1].traces)
    thinning = 1 + len(parameters) // 3  # to keep the page small
    for row, parameter in enumerate(parameters):
        chains = np.log(parameter.traces) if parameter.logarithmic else np.array(parameter.traces)
        _draw_chains(axes, chains[:, ::thinning], row)
        axes.text(0, 0.68 - row, shortened(parameter.label, 52), color=INK, size=8)
    axes.set(xlim=(0, chain_count), ylim=(0.9 - len(parameters), 0.9), yticks=[])
    axes.set_xticks(np.arange(chain_count) + 0.5, [str(chain + 1) for chain in range(chain_count)])
    axes.tick_params(length=0)
    axes.spines["left"].set_visible(False)
    return finished(axes, "Traces of the chains")


def _draw_chains(axes: Axes, chains: Array, row: int) -> None:
    """Draw one parameter's chains side by side as a single line, which a NaN breaks after each chain."""
    chain_count, draw_count = chains.shape
    heights = 0.62 * (chains - chains.min()) / (np.ptp(chains) or 1.0) - row
    y = np.pad(heights, ((0, 0), (0, 1)), constant_values=np.nan)
    x = np.arange(chain_count)[:, None] + np.linspace(0.02, 0.98, draw_count + 1)
    axes.plot(x.ravel(), y.ravel(), color=POSTERIOR, linewidth=0.4)
