"""The JSON bodies that review mode's scripts send. Coordinates are cells of the viewer's grid."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from datasets.scene import Kind
from ftsite.errors import UserError

MAX_POINT_COUNT = 64
MAX_UPCOMING_COUNT = 2

type RowNumber = Annotated[int, Field(ge=0, lt=2**31)]
type Coordinate = Annotated[float, Field(ge=0, le=2**16)]


class Payload(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first_error = error.errors()[0]
            field = ".".join(map(str, first_error["loc"])) or "body"
            raise UserError(f"Invalid {field}: {first_error['msg']}.") from None


class Source(Payload):
    """The immutable scene that a draft started from: a version, a parse, or neither."""

    version: RowNumber | None = None
    parse: RowNumber | None = None


class DraftObject(Payload):
    """An object of a draft.

    It has the attributes of the source's object `source_index`, and its shape too unless `rle` is
    set. `kind` applies only if `class_name` is a new class.
    """

    source_index: RowNumber | None = None
    class_name: str = Field(min_length=1)
    kind: Kind = Kind.THING
    rle: str = Field("", pattern="^[0-o]*$")


class Draft(Payload):
    """An edited scene, back to front. `base_version` is the version that it is to supersede."""

    source: Source
    objects: list[DraftObject]
    is_reordered: bool = False
    base_version: RowNumber


class MergeRequest(Payload):
    source: Source
    objects: tuple[DraftObject, DraftObject]


class Click(Payload):
    x: Coordinate
    y: Coordinate
    is_positive: bool = True


class SegmentRequest(Payload):
    """A prompt for a new shape or, with `base`, a correction of that object at the last point.

    `box` is (left, top, right, bottom).
    """

    source: Source = Source()
    points: list[Click] = Field([], max_length=MAX_POINT_COUNT)
    box: tuple[Coordinate, Coordinate, Coordinate, Coordinate] | None = None
    base: DraftObject | None = None


class PrepareRequest(Payload):
    upcoming_ids: list[RowNumber] = Field([], max_length=MAX_UPCOMING_COUNT)
