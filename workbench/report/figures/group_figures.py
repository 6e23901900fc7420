"""Latent variables in the report: each group's effect three ways, and the check of Laplace's approximation."""

import numpy as np

from workbench.report.figures.canvas import FAINT, LIKELIHOOD, POSTERIOR, PRIOR, Panel, finished, panel
from workbench.report.figures.estimate_figures import name_rows
from workbench.results.records.run_results import GroupEffect

_MOST_GROUPS = 36


def effects_figure(title: str, effects: dict[str, GroupEffect]) -> Panel | None:
    """Of many groups, an even spread by rank."""
    labels = [label[label.rfind("[") + 1 :].removesuffix("]") for label in effects]
    table = np.array([[e.unpooled, e.mode, e.mean, *(e.interval or (None, None))] for e in effects.values()], float)
    order = np.lexsort(np.nan_to_num(table[:, [2, 0, 1]].round(9)).T)[::-1]
    shown = order[np.unique(np.linspace(0, len(order) - 1, _MOST_GROUPS).round().astype(int))]
    finite = table[shown][np.isfinite(table[shown])]
    if not finite.size:
        return None
    title += f" ({len(shown)} of {len(order):,} groups)" * (len(shown) < len(order))
    axes, heights = panel(title, 0.75 + 0.16 * len(shown), 0.2), -np.arange(len(shown))
    margin = 0.06 * np.ptp(finite) or 1.0
    limits = (finite.min() - margin, finite.max() + margin)
    unpooled, mode, mean, low, high = table[shown].T
    axes.axvline(0, color=FAINT, linewidth=0.9)
    axes.hlines(heights, np.clip(unpooled, *limits), mode, color=FAINT, linewidth=0.8)
    axes.hlines(heights - 0.25, low, high, color=POSTERIOR, linewidth=0.9)
    axes.plot(mean, heights - 0.25, "o", color=POSTERIOR, markersize=2.5)
    for marker, which in (("o", np.isfinite(unpooled)), ("<", unpooled == -np.inf), (">", unpooled == np.inf)):
        axes.plot(
            np.clip(unpooled, *limits)[which],
            heights[which],
            marker,
            color=PRIOR,
            markerfacecolor="white",
            clip_on=False,
        )
    axes.plot(mode, heights, "o", color=LIKELIHOOD)
    axes.set(xlim=limits, ylim=(0.3 - len(shown), 0.6))
    name_rows(axes, [labels[i] for i in shown], 1)
    return finished(axes, f"Each group's effect: {title}")
