"""The choice of which measures a report leads with, and which it omits."""

from typing import NamedTuple

from datasets.scene import Kind
from parsing.engine.metrics.counts import Tally
from parsing.engine.metrics.measures import MEASURES, THING_MEASURES

_OBJECT_MEASURES = "object_precision", "object_recall"
_SCENE_MEASURES = "miou", "per_pixel", "per_class", *_OBJECT_MEASURES, "mask_ap", "order_accuracy"
# Background pixels dominate these, so they are high even for a model that finds no object.
_AREA_WEIGHTED_MEASURES = "per_pixel", "pixel_precision", "pixel_recall"


class MeasureSelection(NamedTuple):
    """A partition of the names in `MEASURES`. `leading[0]` is the measure to rank models by."""

    leading: tuple[str, ...]
    secondary: tuple[str, ...]
    omitted: tuple[str, ...]


def is_things_on_background(tally: Tally) -> bool:
    """Return whether the ground truth has background pixels and more things than stuff objects."""
    by_kind = tally.by_kind()
    has_background = any(true_id == 0 for true_id, _ in tally.confusion)
    return has_background and by_kind[Kind.THING].objects > by_kind[Kind.STUFF].objects


def select_measures(tally: Tally) -> MeasureSelection:
    """Return the measures that suit the ground truth of `tally`. Undefined ones are omitted."""
    values = tally.measures()
    omitted = {name for name, value in values.items() if value is None}
    preferred: tuple[str, ...] = _SCENE_MEASURES
    if is_things_on_background(tally):
        omitted.update(_AREA_WEIGHTED_MEASURES)
        preferred = ("miou", *_OBJECT_MEASURES) if "mask_ap" in omitted else tuple(THING_MEASURES)
    leading = tuple(name for name in preferred if name not in omitted)
    return MeasureSelection(
        leading,
        tuple(name for name in MEASURES if name not in {*leading, *omitted}),
        tuple(name for name in MEASURES if name in omitted),
    )
