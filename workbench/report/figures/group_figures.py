"""The figure of shrinkage: each group's effect unpooled, as its conditional mode at the MLE, and in the posterior."""

import numpy as np
from matplotlib.axes import Axes

from workbench.common.arrays import Array
from workbench.report.figures.canvas import FAINT, LIKELIHOOD, POSTERIOR, PRIOR, Panel, finished, label_rows, new_axes
from workbench.results.records.model_results import GroupEffect

_MOST_GROUPS = 36
_POSTERIOR_OFFSET = 0.25  # below its row


def group_effects(title: str, effects: dict[str, GroupEffect]) -> Panel | None:
    """Return the groups' effects from the highest down or, of many groups, an even spread of them by rank."""
    names = [label[label.rfind("[") + 1 :].removesuffix("]") for label in effects]
    values = np.array(
        [[group.unpooled, group.mode, group.mean, *(group.interval or (None, None))] for group in effects.values()],
        dtype=float,
    )
    drawn = _spread_by_rank(values)
    values = values[drawn]
    finite = values[np.isfinite(values)]
    if not finite.size:
        return None
    if len(drawn) < len(effects):
        title += f" ({len(drawn)} of {len(effects):,} groups)"
    margin = 0.06 * np.ptp(finite) or 1.0
    limits = (finite.min() - margin, finite.max() + margin)
    axes = new_axes(title, height=0.75 + 0.16 * len(drawn), left=0.2)
    _draw_effects(axes, values, limits)
    axes.set(xlim=limits, ylim=(0.3 - len(drawn), 0.6))
    label_rows(axes, [names[i] for i in drawn], most_lines=1)
    return finished(axes, f"Each group's effect: {title}")


def _spread_by_rank(values: Array) -> list[int]:
    """Return the rows to draw, in descending order of the mode. The unpooled effect and then the mean break ties."""
    unpooled, mode, mean, _, _ = np.nan_to_num(values.round(9)).T
    descending = np.lexsort((mean, unpooled, mode))[::-1]
    ranks = np.unique(np.linspace(0, len(descending) - 1, _MOST_GROUPS).round().astype(int))
    return list(descending[ranks])


def _draw_effects(axes: Axes, values: Array, limits: tuple[float, float]) -> None:
    unpooled, mode, mean, low, high = values.T
    heights = -np.arange(len(values))
    clipped = np.clip(unpooled, *limits)
    axes.axvline(0, color=FAINT, linewidth=0.9)
    axes.hlines(heights, clipped, mode, color=FAINT, linewidth=0.8)
    axes.hlines(heights - _POSTERIOR_OFFSET, low, high, color=POSTERIOR, linewidth=0.9)
    axes.plot(mean, heights - _POSTERIOR_OFFSET, "o", color=POSTERIOR, markersize=2.5)
    for marker, rows in (("o", np.isfinite(unpooled)), ("<", unpooled == -np.inf), (">", unpooled == np.inf)):
        axes.plot(clipped[rows], heights[rows], marker, color=PRIOR, markerfacecolor="white", clip_on=False)
    axes.plot(mode, heights, "o", color=LIKELIHOOD)
