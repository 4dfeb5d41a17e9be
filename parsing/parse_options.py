"""The options of a parse request, and their effect on a parse. Does not import Django."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from datasets.formats.class_names import normalize_name
from datasets.formats.outbound.visibility import compute_visible_masks
from datasets.formats.writing import EXPORT_FORMATS, MASK_MODES
from datasets.masks import rle
from datasets.scene import SceneClass
from ftsite.errors import UserError
from parsing.engine.structures.result import ParseResult
from parsing.parse_serialization import filter_instances, filter_parse

SAM_MODES = ("auto", "on", "off")


@dataclass(frozen=True)
class ParseOptions:
    """The field names are stored in the database. An empty value selects the default.

    Attributes:
        format: one of `EXPORT_FORMATS`, instead of `STEM.png`, `STEM.json` and the overlay.
        min_score: instances with a lower score are dropped.
        class_ids: all other classes become background.
        masks: one of `MASK_MODES`. The default follows the model's training annotations.
        sam: one of `SAM_MODES`, which overrides the model's `instances.sam`.
        polygons: whether each instance in `STEM.json` also has `polygons`.
    """

    format: str = ""
    min_score: float = 0
    class_ids: Sequence[int] = ()
    masks: str = ""
    sam: str = ""
    polygons: bool = False

    @classmethod
    def from_arguments(
        cls,
        model_classes: Sequence[SceneClass],
        *,
        format: str | None = None,
        min_score: float = 0,
        classes: Sequence[str] = (),
        masks: str | None = None,
        sam: str | None = None,
        polygons: bool = False,
    ) -> Self:
        """Validate a user's arguments. `classes` holds names of `model_classes`."""
        for name, value, choices in (
            ("format", format, EXPORT_FORMATS),
            ("mask type", masks, MASK_MODES),
            ("SAM mode", sam, SAM_MODES),
        ):
            if value and value not in choices:
                raise UserError(f"Unknown {name} '{value}'. Choose from: {', '.join(choices)}.")
        if not 0 <= min_score <= 1:
            raise UserError(f"The minimum score is {min_score}, expected a value from 0 to 1.")
        class_ids = _resolve_class_ids(model_classes, classes)
        return cls(format or "", min_score, class_ids, masks or "", sam or "", polygons)

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are not at their defaults."""
        return {name: value for name, value in asdict(self).items() if value}

    @property
    def config_changes(self) -> dict[str, str]:
        return {"instances.sam": self.sam} if self.sam else {}

    def filter_parse(self, parse: ParseResult, amodal_by_default: bool) -> ParseResult:
        """Apply `min_score`, `class_ids` and `masks`.

        Visible masks are cut before classes are filtered, since a class that is not exported
        still occludes. An instance below `min_score` is assumed not to exist.
        """
        parse = filter_parse(parse, self.min_score, ())
        if self.masks == "visible" or not (self.masks or amodal_by_default):
            parse = remove_occluded_parts(parse)
        return filter_parse(parse, 0, self.class_ids)


def remove_occluded_parts(parse: ParseResult) -> ParseResult:
    """Return `parse` with disjoint, visible masks, and without entirely occluded instances."""
    masks = compute_visible_masks(parse.to_scene())
    instances = [
        replace(
            instance, rle=rle.encode(mask, parse.shape) if mask.area else "", bbox=mask.box.xywh
        )
        for instance, mask in zip(parse.instances, masks, strict=True)
    ]
    parse = replace(parse, instances=instances)
    return filter_instances(parse, lambda instance: bool(instance.rle))


def _resolve_class_ids(classes: Sequence[SceneClass], arguments: Sequence[str]) -> list[int]:
    """Return the sorted ids of the classes named in `arguments`.

    An argument is split at commas unless it is itself a class name.
    """
    classes = [scene_class for scene_class in classes if scene_class.id]
    id_by_name = {normalize_name(scene_class.name): scene_class.id for scene_class in classes}
    names = [
        name
        for argument in filter(None, arguments)
        for name in ([argument] if normalize_name(argument) in id_by_name else argument.split(","))
    ]
    for name in names:
        if normalize_name(name) not in id_by_name:
            choices = ", ".join(scene_class.name for scene_class in classes)
            raise UserError(f"The model has no class '{name}'. Its classes are: {choices}.")
    return sorted({id_by_name[normalize_name(name)] for name in names})
