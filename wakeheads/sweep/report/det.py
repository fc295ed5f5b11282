"""Exact DET curves, on axes that fit the data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from wakeheads.formats.plots import new_figure, save_figure
from wakeheads.metrics.operating_points import Trials

LOSS_STYLES = {"hinge": "--", "ce": "-"}
COLOURS = {
    "baseline": "black",
    "fit": "#d55e00",
    "v3": "#0072b2",
    "v2.5": "#009e73",
    "v2": "#56b4e9",
    "v1": "#cc79a7",
    "anchor": "#999999",
}
PROMINENT = ("baseline", "fit", "v3")


def plot_det(curves: Mapping[str, Mapping[str, Trials]], fa_target: float, stem: Path) -> bytes:
    """A panel for each keyword and a line for each head, named `variant loss`. Returns the PNG."""
    figure, panels = new_figure(list(curves), "false alarms per hour", "false rejects %")
    for keyword, heads in curves.items():
        panel, hours = panels[keyword], next(iter(heads.values())).hours
        centre = max(fa_target, 1 / hours)
        left, right, tops = max(centre / 10, 0.7 / hours), centre * 20, []
        for name, trials in heads.items():
            (variant, _, loss), (alarm_rates, frr) = name.partition(" "), trials.det_curve()
            if not trials.floor:  # No lower threshold adds an alarm, so the curve runs on.
                alarm_rates, frr = np.append(alarm_rates, max(right, alarm_rates[-1])), np.append(frr, frr[-1])
            look: dict[str, Any] = {"lw": 1.8, "zorder": 3} if variant in PROMINENT else {"lw": 0.8, "alpha": 0.7}
            style = LOSS_STYLES.get(loss, "-")
            panel.step(alarm_rates.clip(min=left), frr, style, where="post", color=COLOURS[variant], label=name, **look)
            tops.append(frr[np.searchsorted(alarm_rates, centre / 2, "right") - 1])
        panel.axvline(fa_target, color="grey", ls=":")
        top = max(1.3 * max(tops[0], np.median(tops)), 300 / trials.is_positive.sum())
        panel.set(xscale="log", xlim=(left, right), ylim=(-0.02 * top, min(top, 102)))
        panel.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter=FuncFormatter(lambda x, _: f"{x:g}"),
            minor_formatter=NullFormatter(),
        )
    return save_figure(figure, stem)
