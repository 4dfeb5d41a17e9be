"""Evaluation of parses against ground truth. docs/measures.md defines every measure."""

from parsing.engine.metrics.counts import SIZE_BIN_EDGES, Tally
from parsing.engine.metrics.details import Details
from parsing.engine.metrics.measures import MEASURES, SIZE_BANDS, SizeBand
from parsing.engine.metrics.scoring import tally
from parsing.engine.metrics.selection import MeasureSelection, select_measures

__all__ = [
    "MEASURES",
    "SIZE_BANDS",
    "SIZE_BIN_EDGES",
    "Details",
    "MeasureSelection",
    "SizeBand",
    "Tally",
    "select_measures",
    "tally",
]
