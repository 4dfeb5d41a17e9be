"""Serialize, filter and remap the engine's parse results. Does not import Django.

The string keys in this module are stored in the database and must not change.
"""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Shape
from datasets.scene import BACKGROUND, Kind, SceneClass
from parsing.engine.structures.result import Explanation, Instance, ParseResult
from parsing.rendering import decode_downscaled_label_map, decode_label_map, encode_label_map

BACKGROUND_CLASS = SceneClass(0, BACKGROUND, Kind.STUFF)


@dataclass(frozen=True, eq=False, kw_only=True)
class DownscaledParse(ParseResult):
    """A parse whose `labels` may be smaller than `photo_shape`. Its masks have their full size."""

    photo_shape: Shape

    @property
    def shape(self) -> Shape:
        return self.photo_shape


def serialize_parse(parse: ParseResult, has_exemplars: bool = True) -> dict[str, Any]:
    """Return the column values of a `parsing.models.Parse` row, by column name.

    `has_exemplars` is False if the model has no `Exemplar` rows for the instances to reference.
    """
    return {
        "result": parse.as_json(),
        "labels": encode_label_map(parse.labels),
        "exemplars": [item.exemplar_index if has_exemplars else None for item in parse.instances],
        "retrieved": list(parse.retrieved_hashes),
        "uncertainty": parse.uncertainty,
    }


def deserialize_classes_of_result(result: Mapping[str, Any]) -> tuple[SceneClass, ...]:
    """Return the classes of a `result` column. It has no kind for a class without instances."""
    kinds = {record["label"]: Kind(record["kind"]) for record in result["instances"]}
    return tuple(
        SceneClass(row["id"], row["name"], kinds.get(row["name"], Kind.STUFF))
        for row in result["classes"]
    )


def deserialize_parse(columns: Mapping[str, Any], max_side: int | None = None) -> ParseResult:
    """Return the parse that `serialize_parse` converted to `columns`.

    With `max_side`, it is a `DownscaledParse` whose label map has no longer side than that.
    """
    classes = deserialize_classes_of_result(columns["result"])
    class_by_name = {scene_class.name: scene_class for scene_class in classes}
    records = columns["result"]["instances"]
    instances = [
        Instance(
            class_by_name[record["label"]],
            record["score"],
            record["depth"],
            tuple(record["bbox"]),
            record["segmentation"]["counts"],
            tuple(record["occludes"]),
            exemplar_index,
        )
        for record, exemplar_index in zip(records, columns["exemplars"], strict=True)
    ]
    fields = instances, columns["retrieved"], columns["uncertainty"]
    if max_side is None:
        return ParseResult(classes, decode_label_map(columns["labels"]), *fields)
    labels = decode_downscaled_label_map(columns["labels"], max_side)
    photo_shape = columns["result"]["height"], columns["result"]["width"]
    return DownscaledParse(classes, labels, *fields, photo_shape=photo_shape)


def serialize_explanation(explanation: Explanation) -> bytes:
    """Return an `.npz` file with the arrays `rounds`, `class_ids`, `scores` and `labels{index}`.

    `rounds` is a JSON list of each round's columns, except for its label map: that is the PNG file
    in `labels{index}`.
    """
    rounds = [serialize_parse(parse) for parse in explanation.rounds]
    label_maps: dict[str, Any] = {
        f"labels{index}": np.frombuffer(columns.pop("labels"), np.uint8)
        for index, columns in enumerate(rounds)
    }
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer,
        rounds=np.frombuffer(json.dumps(rounds).encode(), np.uint8),
        class_ids=explanation.class_ids,
        scores=explanation.scores,
        **label_maps,
    )
    return buffer.getvalue()


def deserialize_explanation(data: bytes, max_side: int | None = None) -> Explanation:
    """Return the explanation that `serialize_explanation` converted to `data`."""
    with np.load(io.BytesIO(data)) as arrays:
        rounds = [
            deserialize_parse(columns | {"labels": arrays[f"labels{index}"].tobytes()}, max_side)
            for index, columns in enumerate(json.loads(arrays["rounds"].tobytes()))
        ]
        return Explanation(rounds, tuple(arrays["class_ids"].tolist()), arrays["scores"])


def filter_parse(parse: ParseResult, min_score: float, class_ids: Sequence[int]) -> ParseResult:
    """Return `parse` without the instances that score below `min_score`.

    If `class_ids` is not empty, all other classes are mapped to background.
    """
    parse = filter_instances(parse, lambda instance: instance.score >= min_score)
    if not class_ids:
        return parse
    all_ids = [scene_class.id for scene_class in parse.classes]
    class_map = {class_id: class_id if class_id in class_ids else 0 for class_id in all_ids}
    return remap_classes(parse, class_map, filter_classes(parse.classes, class_ids))


def filter_classes(classes: Sequence[SceneClass], class_ids: Sequence[int]) -> Sequence[SceneClass]:
    """Return background plus the classes in `class_ids`, or all `classes` if it is empty."""
    if not class_ids:
        return classes
    return [BACKGROUND_CLASS, *(item for item in classes if item.id in class_ids)]


def remap_classes(
    parse: ParseResult, class_map: Mapping[int, int], classes: Sequence[SceneClass]
) -> ParseResult:
    """Return `parse` with each class id mapped through `class_map` to one of `classes`.

    Instances that map to background (id 0) are dropped.
    """
    class_by_id = {scene_class.id: scene_class for scene_class in classes}
    parse = filter_instances(parse, lambda instance: class_map[instance.category.id] != 0)
    instances = [
        replace(instance, category=class_by_id[class_map[instance.category.id]])
        for instance in parse.instances
    ]
    explanation = parse.explanation and remap_explanation(parse.explanation, class_map, classes)
    return replace(
        parse,
        classes=tuple(classes),
        labels=_remap_labels(parse.labels, class_map),
        instances=instances,
        explanation=explanation,
    )


def remap_explanation(
    explanation: Explanation, class_map: Mapping[int, int], classes: Sequence[SceneClass]
) -> Explanation:
    """Remap every round, and sum the uint8 score maps of merged classes with saturation."""
    rounds = [remap_classes(parse, class_map, classes) for parse in explanation.rounds]
    new_ids = np.array([class_map[class_id] for class_id in explanation.class_ids])
    class_ids = tuple(dict.fromkeys(new_ids.tolist()))
    scores = np.array(
        [explanation.scores[new_ids == class_id].sum(axis=0) for class_id in class_ids]
    )
    return Explanation(rounds, class_ids, scores.clip(max=255).astype(np.uint8))


def _remap_labels(labels: NDArray[np.uint16], class_map: Mapping[int, int]) -> NDArray[np.uint16]:
    if all(old_id == new_id for old_id, new_id in class_map.items()):
        return labels
    lookup_table = np.zeros(max(class_map) + 1, np.uint16)
    lookup_table[list(class_map)] = list(class_map.values())
    return lookup_table[labels]


def filter_instances(parse: ParseResult, predicate: Callable[[Instance], bool]) -> ParseResult:
    """Keep the instances that satisfy `predicate`, and renumber the 1-based ids in `occludes`."""
    selected = {
        old_id: instance
        for old_id, instance in enumerate(parse.instances, 1)
        if predicate(instance)
    }
    id_map = {old_id: new_id for new_id, old_id in enumerate(selected, 1)}
    instances = [
        replace(
            instance,
            occludes=tuple(id_map[old_id] for old_id in instance.occludes if old_id in id_map),
        )
        for instance in selected.values()
    ]
    return replace(parse, instances=instances)
