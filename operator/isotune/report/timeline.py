"""A lane for each device: when it held a candidate, and when it was disturbed."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from isotune.report import drawing
from isotune.report.digest import Digest, Mark
from isotune.report.drawing import NARROW, WIDE, Canvas, Figure
from isotune.report.formatting import duration, many, shortened
from isotune.report.scale import Scale
from isotune.schema.status import Status

_MOST_LANES = 32
_MOST_BARS = 1500
_LANE_PIXELS = 66
# Label, colour, and top and bottom in pixels. Each trouble has a strip, so that none hides another.
_LOOKS = {
    Mark.TRIAL: ("On the device", drawing.BLUE, 30, 46),
    Mark.FINALS: ("Finals", drawing.VIOLET, 30, 46),
    Mark.FAILED: ("Failed", drawing.INK, 48, 54),
    Mark.DROPPED: ("Samples dropped", drawing.AMBER, 23, 28),
    Mark.DISTURBED: ("Disturbed", drawing.RED, 17, 28),
}

Spans = NDArray[np.float64]
"""Rows of start, end and trial number."""
Lane = dict[Mark, Spans]


@dataclass(frozen=True)
class Timeline:
    figure: Figure
    joined: bool


def timeline(status: Status, digest: Digest) -> Timeline | None:
    if digest.replayed or not digest.spans:
        return None
    lanes = _lanes(status, digest)
    every = [spans for _, lane in lanes for spans in lane.values()]
    start = min(float(spans[:, 0].min()) for spans in every)
    start = min(start, status.start_time.timestamp()) if status.start_time else start
    length = max(max(float(spans[:, 1].max()) for spans in every) - start, 1e-3)
    present = {mark for _, mark in digest.spans}
    legend = {label: colour for mark, (label, colour, *_) in _LOOKS.items() if mark in present}
    wide, narrow = (_svg(lanes, start, length, width) for width in (WIDE, NARROW))
    joined = any(len(spans) > _columns(WIDE, len(lanes)) for spans in every)
    return Timeline(Figure(wide, narrow, legend), joined)


def _lanes(status: Status, digest: Digest) -> list[tuple[str, Lane]]:
    found: defaultdict[str, Lane] = defaultdict(dict)
    for (device, mark), spans in digest.spans.items():
        found[device][mark] = np.asarray(spans).reshape(-1, 3)
    models = {each.id: f" · {each.model}" for each in status.devices}
    lanes = [(device + models.get(device, ""), found[device]) for device in sorted(found)]
    if len(lanes) <= _MOST_LANES:
        return lanes
    lanes.sort(key=lambda each: -len(each[1].get(Mark.DISTURBED, ())))
    rest = [lane for _, lane in lanes[_MOST_LANES - 1 :]]
    marks = {mark for lane in rest for mark in lane}
    together = {m: np.concatenate([lane[m] for lane in rest if m in lane]) for m in marks}
    return [*lanes[: _MOST_LANES - 1], (f"{len(rest)} other devices", together)]


def _columns(width: int, lanes: int) -> int:
    return min(width // 3, _MOST_BARS * width // WIDE // lanes)


def _svg(lanes: list[tuple[str, Lane]], start: float, length: float, width: int) -> Markup:
    units = (("d", 86400, 3), ("h", 3600, 3), ("min", 60, 3), ("s", 1, 0))
    unit, size = next((unit, size) for unit, size, least in units if length >= least * size)
    across = Scale(0, 1.005 * length / size)
    ticks = across.labelled(across.ticks(10 if width == WIDE else 4), lambda t: f"{t:g} {unit}")
    canvas = Canvas(ticks, {}, f"Since {datetime.fromtimestamp(start, UTC):%Y-%m-%d %H:%M:%S} UTC")
    height = _LANE_PIXELS * len(lanes)

    def level(lane: int, pixels: int) -> float:
        return 1 - (lane * _LANE_PIXELS + pixels) / height

    tracks = [{"x": 0, "x2": 1, "y": level(n, 30), "y2": level(n, 46)} for n in range(len(lanes))]
    canvas.add(tracks, "rect", color=drawing.RULE, opacity=0.6)
    for mark, (label, colour, top, bottom) in _LOOKS.items():
        bars = []
        for index, (_, lane) in enumerate(lanes):
            spans = lane.get(mark, np.empty((0, 3))) - (start, start, 0)
            for bar in _joined(spans, length / _columns(width, len(lanes))):
                begins, ends = float(bar[0, 0]), float(bar[:, 1].max())
                x = across.place(begins / size)
                x2 = max(across.place(ends / size), x + 2 / width)
                which = f"trial {bar[0, 2]:.0f}" if len(bar) == 1 else many(len(bar), "trial")
                tip = f"{label}: {which}, at {duration(begins)} for {duration(ends - begins)}"
                y, y2 = level(index, top), level(index, bottom)
                bars.append({"x": x, "x2": x2, "y": y, "y2": y2, "tip": tip})
        canvas.add(bars, "rect", color=colour)
    names = [
        {"x": 0, "y": level(index, 8), "text": shortened(name, width // 8)}
        for index, (name, _) in enumerate(lanes)
    ]
    canvas.add(names, "text", align="left", color=drawing.INK, fontSize=12)
    return canvas.svg(width, height, "When each device held a candidate, and was disturbed")


def _joined(spans: Spans, gap: float) -> list[Spans]:
    """Each span alone if there is room. Otherwise in bars, with no break shorter than `gap`."""
    if not len(spans):
        return []
    spans = spans[np.argsort(spans[:, 0])]
    reached = np.maximum.accumulate(spans[:, 1])
    if len(spans) * gap <= reached[-1]:
        return np.split(spans, len(spans))
    return np.split(spans, np.flatnonzero(spans[1:, 0] - reached[:-1] > gap) + 1)
