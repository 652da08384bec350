"""Charts as inline SVG whose text is real text, and which needs no style of its own."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from unicodedata import east_asian_width
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from brandlift_tasks.report.figures import Scale

# A chart costs far more than a table, so past these a page goes on with tables alone.
MAX_CHARTS = 40
MAX_ROWS = 25

ACCENT, MUTED, MARK, _INK = "#1f5fbf", "#8a94a3", "#a15c00", "#38414d"
# In points. Narrow enough that the text is still readable at a phone's width.
_WIDTH, _ROW, _FOOT, _CHARACTER = 340, 21, 36, 5.7
_LABEL_WIDTH = 22
_METADATA = ("Creator", "Date", "Format", "Type")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "brandlift",
    "text.parse_math": False,
    "font.size": 9.5,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    "grid.color": "#e6e9ee",
    "axes.axisbelow": True,
}
# Matplotlib's settings and fonts are shared by the threads that serve pages.
_DRAWING = threading.Lock()


class Charts:
    """The charts of one page. Each method gives nothing where there is nothing to draw."""

    def __init__(self) -> None:
        self.drawn = 0
        self.left_out = 0

    def intervals(
        self,
        labels: Sequence[str],
        rows: pd.DataFrame,
        column: str,
        scale: Scale,
        axis: str,
        *,
        strong: Sequence[bool] | None = None,
        reference: float | None = None,
    ) -> Markup:
        """A dot and a bar for each row. `strong` rows are coloured; `reference` is dotted."""
        middle, lower, upper = _values(rows.head(MAX_ROWS), column, scale)
        if not self._admit(np.isfinite(middle).any()):
            return Markup()
        names = [_shortened(label) for label in labels[:MAX_ROWS]]
        places = range(len(names))
        colours = np.where(True if strong is None else strong[:MAX_ROWS], ACCENT, MUTED)
        left = 12 + _CHARACTER * max(map(_width, names))
        with _canvas(_ROW * len(names) + _FOOT + 4, left) as axes:
            axes.axvline(0, color=_INK, linewidth=0.8)
            if reference is not None:
                axes.axvline(scale.factor * reference, color=_INK, linewidth=1.2, linestyle=":")
            axes.hlines(places, lower, upper, colors=colours.tolist(), linewidth=2.2)
            axes.scatter(middle, places, s=30, c=colours.tolist(), zorder=3)
            edge = axes.get_yaxis_transform()
            for place, name, value in zip(places, names, middle, strict=True):
                axes.text(-0.025, place, name, transform=edge, ha="right", va="center")
                if np.isnan(value):
                    label = axes.text(0.5, place, "withheld", transform=edge, color=MUTED)
                    label.set(ha="center", va="center", backgroundcolor="white")
            axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[], xlabel=axis)
            _ruled(axes, "x")
            return _svg(axes, axis)

    def trend(self, rows: pd.DataFrame, column: str, scale: Scale, axis: str) -> Markup:
        """The estimate on each day, with a dashed line wherever the study file changed."""
        if not self._admit(rows[column].count() > 1):
            return Markup()
        first = rows["date"].iloc[0]
        places = [(day - first).days for day in rows["date"]]
        with _canvas(190, 56, top=16) as axes:
            _band(axes, places, rows, column, scale, axis)
            changes = [(day - first).days for day in change_days(rows)]
            for place in changes:
                axes.axvline(place, color=MARK, linewidth=1, linestyle="--")
            if changes:
                side = "right" if changes[-1] > places[-1] / 2 else "left"
                top = axes.get_xaxis_transform()
                axes.text(
                    changes[-1], 1.03, "study file changed", transform=top, color=MARK, ha=side
                )
            ticks = range(places[-1], -1, -(places[-1] // 5 + 1))
            days = [first + timedelta(days=tick) for tick in ticks]
            axes.set_xticks(ticks, [f"{day.day} {day:%b}" for day in days])
            axes.set_xlabel("Data through")
            return _svg(axes, f"{axis}, by day")

    def curve(self, rows: pd.DataFrame, scale: Scale, axis: str) -> Markup:
        """The headline at each nearness threshold."""
        if not self._admit(rows["incremental"].count() > 1):
            return Markup()
        with _canvas(180, 56) as axes:
            _band(axes, rows["nearness"].tolist(), rows, "incremental", scale, axis)
            axes.set_xlabel("Nearness threshold")
            return _svg(axes, f"{axis}, by nearness threshold")

    def _admit(self, has_figures: bool) -> bool:
        if not has_figures:
            return False
        admitted = self.drawn < MAX_CHARTS
        self.drawn += admitted
        self.left_out += not admitted
        return admitted


def change_days(rows: pd.DataFrame) -> list[date]:
    """The days whose study file differs from that of the day before them."""
    hashes = rows["config_hash"].to_numpy()
    return rows["date"].iloc[1:][hashes[1:] != hashes[:-1]].tolist()


@contextmanager
def _canvas(height: float, left: float, top: float = 4) -> Iterator[Axes]:
    with _DRAWING, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib need not have.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH / 72, height / 72), frameon=False)
        width, tall = _WIDTH - left - 18, height - _FOOT - top
        yield figure.add_axes((left / _WIDTH, _FOOT / height, width / _WIDTH, tall / height))


def _values(rows: pd.DataFrame, column: str, scale: Scale) -> np.ndarray:
    return scale.factor * rows[[column, "lower", "upper"]].to_numpy(float).T


def _band(
    axes: Axes, places: list[float], rows: pd.DataFrame, column: str, scale: Scale, axis: str
) -> None:
    middle, lower, upper = _values(rows, column, scale)
    axes.axhline(0, color=_INK, linewidth=0.8)
    axes.fill_between(places, lower, upper, color=ACCENT, alpha=0.16, linewidth=0.8)
    axes.plot(places, middle, color=ACCENT, marker="o", markersize=3.5 if len(places) < 45 else 1.5)
    axes.set_ylabel(axis)
    _ruled(axes, "y")


def _ruled(axes: Axes, name: str) -> None:
    axis = getattr(axes, f"{name}axis")
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(_tick)
    axis.grid(True)


def _tick(value: float, _position: int) -> str:
    size, suffix = next(
        (pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= pair[0]), (1, "")
    )
    return f"{round(value / size, 10):zg}{suffix}".replace("-", "−")


def _width(text: str) -> int:
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def _shortened(label: str) -> str:
    """On one line, and cut in the middle, since long names often start alike."""
    text = "".join(letter if letter.isprintable() else " " for letter in label)
    if _width(text) <= _LABEL_WIDTH:
        return text
    start, end = text[: _LABEL_WIDTH // 2], text[1 - _LABEL_WIDTH // 2 :]
    while _width(start + end) >= _LABEL_WIDTH:
        start, end = start[:-1], end[1:]
    return f"{start}…{end}"


def _svg(axes: Axes, description: str) -> Markup:
    """Styles become attributes, since the pages' security policy allows no inline style."""
    drawn = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(drawn, format="svg", metadata=dict.fromkeys(_METADATA))
    root = ElementTree.fromstring(drawn.getvalue())
    root.remove(root[0])  # The one style sheet, which would apply to the whole page.
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        given = {name.rpartition("}")[2]: value for name, value in element.items()}
        for rule in filter(None, given.pop("style", "").split(";")):
            name, _, value = rule.partition(":")
            given[name.strip()] = value.strip()
        unwanted = ("font-family", "id") if element.tag == "g" else ("font-family",)
        element.attrib = {name: value for name, value in given.items() if name not in unwanted}
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": description}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
