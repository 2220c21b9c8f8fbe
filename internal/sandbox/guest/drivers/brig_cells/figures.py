"""A figure's data, in the form that E2B's SDKs read as a result's chart."""

from __future__ import annotations

from typing import Any

from matplotlib import collections, container, dates, patches, ticker

# A figure with more is shown as a picture alone.
MOST_POINTS = 100_000
# The ticks that these place name no bar.
AUTOMATIC = (ticker.MaxNLocator, ticker.LogLocator, dates.DateLocator)


def describe(figure: Any) -> dict[str, object] | None:
    """Returns nothing for a figure that cannot be read, which still has its picture."""
    try:
        plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
        if not plots or sum(map(size, plots)) > MOST_POINTS:
            return None
        if len(plots) == 1:
            return chart(plots[0])
        title = figure._suptitle.get_text() if figure._suptitle else None
        return {"type": "superchart", "title": title, "elements": [chart(axes) for axes in plots]}
    except Exception:
        return None


def size(axes: Any) -> int:
    return sum(len(line.get_xydata()) for line in axes.lines) + sum(len(c.get_offsets()) for c in axes.collections)


def chart(axes: Any) -> dict[str, object]:
    found: dict[str, object] = {"type": "unknown", "title": axes.get_title() or None, "elements": []}
    if axes.name != "rectilinear":
        return found
    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        label = axis.get_label_text()
        found[name + "_label"], found[name + "_unit"] = label or None, unit(label)
        found[name + "_scale"] = scale(axis)
        found[name + "_ticks"] = values(axis, axis.get_majorticklocs())
        found[name + "_tick_labels"] = [text.get_text() for text in axis.get_majorticklabels()]
    for kind, read in ("pie", wedges), ("bar", bars), ("box_and_whisker", boxes), ("line", lines), ("scatter", dots):
        if elements := read(axes):
            return {**found, "type": kind, "elements": elements}
    return found


def unit(label: str) -> str | None:
    """Reads "Time (s)" and "Time [s]"."""
    for opening, closing in "()", "[]":
        if label.endswith(closing) and opening in label:
            return label[label.rindex(opening) + 1 : -1]
    return None


def scale(axis: Any) -> str:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    kind = type(converter).__name__
    if "Date" in kind:
        return "datetime"
    return "categorical" if "Category" in kind else str(axis.get_scale())


def values(axis: Any, numbers: Any) -> list[Any]:
    """Turns positions on an axis back into what was plotted."""
    kind = scale(axis)
    if kind == "datetime":
        return [dates.num2date(n).isoformat() if n == n else None for n in numbers]
    if kind == "categorical":
        names = {position: name for name, position in axis.units._mapping.items()}
        return [names.get(n, float(n)) for n in numbers]
    return [float(n) for n in numbers]


def named(artist: Any, otherwise: str) -> str:
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


def tick_at(axis: Any, position: float) -> str:
    for tick, text in zip(axis.get_majorticklocs(), axis.get_majorticklabels()):  # noqa: B905 (Python 3.9 has no strict)
        if abs(tick - position) < 0.5 and not isinstance(axis.get_major_locator(), AUTOMATIC):
            return str(text.get_text())
    return str(values(axis, [position])[0])


def series(axes: Any, label: str, points: Any) -> dict[str, object]:
    x, y = values(axes.xaxis, points[:, 0]), values(axes.yaxis, points[:, 1])
    return {"label": label, "points": list(zip(x, y))}  # noqa: B905 (Python 3.9 has no strict)


def lines(axes: Any) -> list[dict[str, object]]:
    # A rule across the plot is not in the data's coordinates.
    drawn = [line for line in axes.lines if len(line.get_xydata()) and line.get_transform() == axes.transData]
    return [series(axes, named(line, f"Line {i}"), line.get_xydata()) for i, line in enumerate(drawn)]


def dots(axes: Any) -> list[dict[str, object]]:
    drawn = [c for c in axes.collections if isinstance(c, collections.PathCollection)]
    return [series(axes, named(c, f"Group {i}"), c.get_offsets()) for i, c in enumerate(drawn)]


def wedges(axes: Any) -> list[dict[str, object]]:
    return [
        {"label": p.get_label(), "angle": round(abs(float(p.theta2 - p.theta1)), 4), "radius": float(p.r)}
        for p in axes.patches
        if isinstance(p, patches.Wedge)
    ]


def bars(axes: Any) -> list[dict[str, object]]:
    found: list[dict[str, object]] = []
    for i, group in enumerate(c for c in axes.containers if isinstance(c, container.BarContainer)):
        for bar in group:
            if group.orientation == "horizontal":
                label, value = tick_at(axes.yaxis, bar.get_y() + bar.get_height() / 2), bar.get_width()
            else:
                label, value = tick_at(axes.xaxis, bar.get_x() + bar.get_width() / 2), bar.get_height()
            found.append({"label": label, "group": named(group, f"Group {i}"), "value": float(value)})
    return found


def boxes(axes: Any) -> list[dict[str, object]]:
    """matplotlib keeps no record of a box plot, so it is known by its lines: whiskers, caps, median, outliers."""
    drawn = [line.get_xydata() for line in axes.lines]
    found: list[dict[str, object]] = []
    for i in range(len(drawn) - 4):
        low, high, low_cap, high_cap, median = parts = drawn[i : i + 5]
        if any(len(part) != 2 for part in parts):
            continue
        for across, along, axis in (0, 1, axes.xaxis), (1, 0, axes.yaxis):
            middle = low[0, across]
            if not (
                all(point[across] == middle for point in (*low, *high))
                and all(low_cap[:, along] == low[1, along])
                and all(high_cap[:, along] == high[1, along])
                and median[0, along] == median[1, along]
                and median[0, across] < middle < median[1, across]
            ):
                continue
            # A mean comes before the outliers, and lies between the whiskers' ends unless there are some.
            marks = [p for p in drawn[i + 5 : i + 7] if all(p[:, across] == middle)]
            if len(marks) == 2 and len(marks[0]) != 1:
                marks.pop()
            outliers = [float(n) for n in marks[-1][:, along]] if marks else []
            ends = {"min": low[1], "first_quartile": low[0], "median": median[0]}
            ends.update(third_quartile=high[0], max=high[1])
            found.append(
                {
                    "label": tick_at(axis, middle),
                    "outliers": [n for n in outliers if not low[1, along] <= n <= high[1, along]],
                    **{name: float(point[along]) for name, point in ends.items()},
                }
            )
    return found
