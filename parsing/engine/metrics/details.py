"""Per-object evaluation results for one image.

In every row, `instance` is a 1-based instance id in the parse, `position` is an index into the
ground-truth `Scene.objects`, `area` is in pixels, and `bbox` is x, y, width and height. Rows are
stored as JSON arrays, so their field order is part of the stored format.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Bbox = tuple[int, int, int, int]


class Match(NamedTuple):
    instance: int
    position: int
    class_id: int
    iou: float


class FalseNegative(NamedTuple):
    position: int
    class_id: int
    area: int
    bbox: Bbox


class FalsePositive(NamedTuple):
    instance: int
    class_id: int
    score: float
    area: int
    bbox: Bbox


class OrderError(NamedTuple):
    """Two matched objects whose predicted depth order is the reverse of the annotated one.

    `back` and `front` index `Scene.objects`. `bbox` bounds the intersection of their masks.
    """

    back: int
    front: int
    back_instance: int
    front_instance: int
    bbox: Bbox


@dataclass
class Details:
    """The matches and errors of one image.

    `excused` holds the ids of unmatched instances that are not scored because they lie mostly on
    ignore regions.
    """

    matches: list[Match] = field(default_factory=list)
    missed: list[FalseNegative] = field(default_factory=list)
    false: list[FalsePositive] = field(default_factory=list)
    wrong_orders: list[OrderError] = field(default_factory=list)
    excused: list[int] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        """Return the stored form, which omits empty lists."""
        rows_by_key = {
            "matches": self.matches,
            "missed": self.missed,
            "false": self.false,
            "wrong_orders": self.wrong_orders,
            "excused": self.excused,
        }
        return {key: rows for key, rows in rows_by_key.items() if rows}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Details:
        def read_rows_with_bbox(key: str) -> list[list[Any]]:
            return [[*row[:-1], tuple(row[-1])] for row in data.get(key, ())]

        return cls(
            matches=[Match(*row) for row in data.get("matches", ())],
            missed=[FalseNegative(*row) for row in read_rows_with_bbox("missed")],
            false=[FalsePositive(*row) for row in read_rows_with_bbox("false")],
            wrong_orders=[OrderError(*row) for row in read_rows_with_bbox("wrong_orders")],
            excused=list(data.get("excused", ())),
        )
