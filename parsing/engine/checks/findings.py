"""The result type of the label checks."""

from dataclasses import dataclass
from enum import StrEnum


class FindingKind(StrEnum):
    """The values are stored, and findings are listed in this order."""

    WRONG_CLASS = "wrong_class"
    NEAR_DUPLICATE = "near_duplicate"
    DOUBLED_SHAPE = "doubled_shape"
    CONFLICTING_CLASSES = "conflicting_classes"
    MISSED_OBJECT = "missed_object"
    WRONG_ORDER = "wrong_order"


@dataclass(frozen=True)
class Suspect:
    """A possible mistake in one annotation.

    Attributes:
        score: in [0, 1]; ranks the suspects of one kind.
        object_indices: the objects concerned, as indices into `Scene.objects`, back to front.
        class_ids: the annotated class of each of those objects.
        predicted_class_id: the class of a misclassified or missed object.
        bbox: x, y, width and height of a missed object, in pixels.
    """

    kind: FindingKind
    score: float
    object_indices: tuple[int, ...] = ()
    class_ids: tuple[int, ...] = ()
    predicted_class_id: int | None = None
    bbox: tuple[int, int, int, int] | None = None
