"""Turns an Altair chart into SVG that can stand in the page. Positions run from 0 to 1."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import altair as alt
import vl_convert
from markupsafe import Markup

from isotune.report.formatting import printable

WIDE, NARROW = 960, 330
INK, FAINT, RULE = "#18212f", "#5b6678", "#e3e7ee"
BLUE, GREY, GREEN = "#2563c9", "#9aa5b5", "#0b7f5b"
AMBER, RED, VIOLET = "#e09b1a", "#d1342f", "#7c4dcc"
_LONG_DECIMAL = re.compile(r"(\.\d\d)\d+(?![\de])")
_UNUSED = ("role", "aria-roledescription", "aria-hidden", "class", "stroke-miterlimit")

Row = Mapping[str, object]


@dataclass(frozen=True)
class Figure:
    """Drawn at two widths, since one that is scaled to a phone can't be read."""

    wide: Markup
    narrow: Markup
    legend: dict[str, str]
    """Each label, with its colour."""


class Canvas:
    """Users' text goes in only as data, never as a field's name or in an expression."""

    def __init__(self, across: Mapping[float, str], up: Mapping[float, str], title: str) -> None:
        unit = alt.Scale(domain=[0, 1], nice=False)
        self._x = alt.X("x:Q", scale=unit, axis=_axis(across, title, grid=not up))
        self._y = alt.Y("y:Q", scale=unit, axis=_axis(up, None, grid=True) if up else None)
        self._rows: dict[str, Sequence[Row]] = {}
        self._layers: list[Any] = []

    def add(self, rows: Sequence[Row], mark: str, **style: Any) -> None:
        """Rows have `x` and `y`, and perhaps `x2`, `y2`, `text` and a `tip`."""
        if not rows:
            return
        name = f"layer{len(self._rows)}"
        self._rows[name] = [
            {k: printable(v) if isinstance(v, str) else v for k, v in row.items()} for row in rows
        ]
        optional = {"x2": "x2", "y2": "y2", "text": "text", "description": "tip"}
        channels: dict[str, Any] = {k: f"{v}:N" for k, v in optional.items() if v in rows[0]}
        style = {"type": mark, "aria": "tip" in rows[0], **style}
        chart = alt.Chart(alt.NamedData(name), mark=alt.MarkDef(**style))
        self._layers.append(chart.encode(x=self._x, y=self._y, **channels))

    def svg(self, width: int, height: int, description: str) -> Markup:
        fitted = alt.AutoSizeParams(type="fit-x", contains="padding")
        chart = alt.layer(*self._layers, width=width, height=height, autosize=fitted, padding=4)
        # Altair would check every row against its schema, which takes seconds.
        spec = chart.configure_view(stroke=None).to_dict(validate=False) | {"datasets": self._rows}
        return _inline(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]), description)


def _axis(ticks: Mapping[float, str], title: str | None, *, grid: bool) -> alt.Axis:
    places, labels = json.dumps([*ticks]), json.dumps([*ticks.values()])
    return alt.Axis(
        values=[*ticks],
        labelExpr=f"{labels}[indexof({places}, datum.value)]",
        title=title,
        grid=grid,
        aria=False,
        domain=False,
        labelColor=FAINT,
        labelFontSize=12,
        labelPadding=8,
        titleColor=FAINT,
        titleFontSize=12,
        titleFontWeight="normal",
        titlePadding=8,
        gridColor=RULE,
        tickColor=RULE,
    )


def _inline(svg: str, description: str) -> Markup:
    root = ElementTree.fromstring(svg)
    for element in list(root.iter()):
        element.tag = element.tag.rpartition("}")[2]
        for name in _UNUSED:
            element.attrib.pop(name, None)
        for name in {"d", "transform"}.intersection(element.attrib):
            element.set(name, _LONG_DECIMAL.sub(r"\1", element.attrib[name]))
        # A browser shows a <title> as a tooltip, with no script.
        if tip := element.attrib.pop("aria-label", ""):
            ElementTree.SubElement(element, "title").text = tip
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": description}
    # ElementTree has escaped all text.
    return Markup(ElementTree.tostring(root, encoding="unicode"))
