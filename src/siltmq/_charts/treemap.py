"""Divides a rectangle into parts of given sizes, each as near to a square as it can be.

It is the squarified layout of Bruls, Huizing and van Wijk, but keeps the order that it is given.
"""

from collections.abc import Sequence
from typing import NamedTuple


class Box(NamedTuple):
    """In percent of the whole's width and height."""

    x: float
    y: float
    width: float
    height: float


def tile(sizes: Sequence[float], aspect: float) -> list[Box]:
    """Sizes are above 0. `aspect` is the whole's width over its height."""
    total = sum(sizes)
    areas = [size * aspect / total for size in sizes]
    boxes: list[Box] = []
    x = y = 0.0
    while len(boxes) < len(areas):
        is_column = aspect - x >= 1 - y
        side = max(1 - y if is_column else aspect - x, 1e-12)
        band = _band(areas[len(boxes) :], side)
        depth, along = sum(band) / side, y if is_column else x
        for area in band:
            length = area / depth
            box = Box(x, along, depth, length) if is_column else Box(along, y, length, depth)
            boxes.append(box)
            along += length
        x, y = (x + depth, y) if is_column else (x, y + depth)
    return [
        Box(100 * box.x / aspect, 100 * box.y, 100 * box.width / aspect, 100 * box.height)
        for box in boxes
    ]


def _band(areas: Sequence[float], side: float) -> Sequence[float]:
    """The first areas, as many as make them squarer when they lie along `side`."""

    def oblongness(count: int) -> float:
        depth_squared = (sum(areas[:count]) / side) ** 2
        return max(max(areas[:count]) / depth_squared, depth_squared / min(areas[:count]))

    count = 1
    while count < len(areas) and oblongness(count + 1) <= oblongness(count):
        count += 1
    return areas[:count]
