"""What the plots share. Marks differ in shape and shade, never in hue alone."""

import math
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

INK, BAND, PALE = "#17456b", "#a9c6de", "#dce8f2"


def plain(text: Any) -> str:
    """Keep a user's text from being read as mathematics."""
    return str(text).replace("$", r"\$")


def panels(
    ax: Any,
    count: int,
    xlabel: str,
    ylabel: str,
    sharey: bool = True,
    columns: int = 0,
    sharex: bool = True,
) -> list[Axes]:
    """`count` labelled axes: in a new figure, in the place of one axis, or the axes given."""
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    if ax is None:
        size = max(2.5 * columns + 0.7, 6.4), max(2.0 * rows + 0.6, 4.0)
        ax = plt.figure(figsize=size, layout="constrained").subplots()
    axes = list(np.ravel(ax))
    if len(axes) == 1 and count > 1:
        figure = axes[0].figure
        grid = axes[0].get_subplotspec().subgridspec(rows, columns)
        axes[0].remove()
        axes = [figure.add_subplot(grid[0])]
        shared = {"sharex": axes[0] if sharex else None, "sharey": axes[0] if sharey else None}
        axes += [figure.add_subplot(grid[k], **shared) for k in range(1, count)]
    if len(axes) < count:
        raise ValueError(f"this plot needs one axis, or {count}")
    for k, each in enumerate(axes[:count]):
        bottom, left = k + columns >= count, k % columns == 0
        each.set_xlabel(plain(xlabel) if bottom else "")
        each.set_ylabel(plain(ylabel) if left and k // columns == (rows - 1) // 2 else "")
        each.tick_params(
            which="both", labelbottom=bottom or not sharex, labelleft=left or not sharey
        )
        each.locator_params(nbins=4 if count > 1 else "auto")
        each.spines[["top", "right"]].set_visible(False)
    return axes[:count]


def panel(ax: Any, xlabel: str, ylabel: str, title: str) -> Axes:
    (only,) = panels(ax, 1, xlabel, ylabel)
    only.set_title(plain(title))
    return only


def band(ax: Axes, x: Any, summary: Any, label: str) -> None:
    """A median with its interval."""
    interval = f"{summary.attrs.get('prob', 0.95):.0%} interval"
    ax.fill_between(x, summary["lower"], summary["upper"], color=BAND, lw=0, label=interval)
    ax.plot(x, summary["median"], color=INK, label=label)


def intervals(ax: Axes, places: Any, centre: Any, lower: Any, upper: Any, **style: Any) -> None:
    """Horizontal intervals. One whose ends are unknown is drawn as its point alone."""
    reach = np.nan_to_num([np.subtract(centre, lower), np.subtract(upper, centre)])
    ax.errorbar(centre, places, xerr=np.maximum(reach, 0), ls="", capsize=2, **style)


def dots(count: int) -> dict[str, Any]:
    """A style for samples, which fades as they crowd."""
    return {"color": "black", "ms": 3.5, "ls": "", "alpha": min(0.8, 8 / math.sqrt(count + 1))}
