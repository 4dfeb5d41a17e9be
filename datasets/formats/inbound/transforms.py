"""The transform from an annotation tool's coordinates to the upright photo's pixel coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from datasets.formats.inbound.raw_annotations import OrderSemantics, RawAnnotation, RawObject
from datasets.masks import raster
from datasets.masks.mask import Box, Mask, Shape
from datasets.photo import ImageHeader, Orientation
from ftsite.errors import UserError


@dataclass(frozen=True)
class AnnotationTransform:
    """Scales geometry from `source_shape`, then applies `orientation`, to give `target_shape`."""

    source_shape: Shape
    orientation: Orientation
    target_shape: Shape

    @cached_property
    def scaled_shape(self) -> Shape:
        """The image shape after scaling and before `orientation`."""
        return self.orientation.transform_shape(self.target_shape)

    @cached_property
    def is_reoriented(self) -> bool:
        return self.orientation != Orientation()

    def transform_polygons(self, raw_object: RawObject) -> tuple[NDArray[np.float64], ...]:
        """Return the object's transformed polygons, dropping those with fewer than 3 vertices."""
        polygons = [points for points in raw_object.polygons if len(points) > 2]
        if self.is_reoriented or self.source_shape != self.scaled_shape:
            scale = np.divide(self.scaled_shape, self.source_shape)[::-1]
            polygons = [
                self.orientation.transform_points(points * scale, self.target_shape)
                for points in polygons
            ]
        return tuple(polygons)

    def transform_mask(self, raw_object: RawObject) -> Mask | None:
        """Return the transformed union of the object's masks, or None if it has none."""
        if not raw_object.masks:
            return None
        mask = raster.compute_union([])
        for part in raw_object.iterate_masks():
            mask = raster.compute_union([mask, _clip_mask(part, self.source_shape)])
        mask = raster.resample_mask(mask, self.source_shape, self.scaled_shape)
        if not self.is_reoriented:
            return mask
        return Mask.from_array(self.orientation.transform_pixels(mask.to_array(self.scaled_shape)))


def infer_transform(annotation: RawAnnotation, header: ImageHeader) -> AnnotationTransform:
    """Return the transform from `annotation` to its photo, logging any assumption made."""
    if annotation.is_normalized:
        return AnnotationTransform((1, 1), Orientation(), header.shape)
    orientation = Orientation() if _is_exif_applied(annotation, header) else header.orientation
    actual, declared = orientation.transform_shape(header.shape), annotation.declared_shape
    if declared is None or declared == actual:
        return AnnotationTransform(actual, orientation, header.shape)
    mismatch = (
        f"The annotation is for {declared[1]}×{declared[0]} pixels and the image has "
        f"{actual[1]}×{actual[0]}"
    )
    if has_same_aspect_ratio(declared, actual) and (
        _is_in_bounds(annotation, declared) or not _is_in_bounds(annotation, actual)
    ):
        annotation.log_issue(f"{mismatch}; the shapes were scaled to the image.")
        return AnnotationTransform(declared, orientation, header.shape)
    is_pixel_map = annotation.order_semantics is OrderSemantics.VISIBLE_ONLY
    if is_pixel_map or not _is_in_bounds(annotation, actual):
        raise UserError(f"{mismatch}, so the shapes do not fit it.")
    annotation.log_issue(f"{mismatch}; the shapes were kept as drawn.")
    return AnnotationTransform(actual, orientation, header.shape)


def has_same_aspect_ratio(first: Shape, second: Shape) -> bool:
    """Return whether the aspect ratios are equal up to rounding to integer sizes."""
    small, large = sorted([first, second])
    return abs(small[0] * large[1] - small[1] * large[0]) <= max(large)


def _is_exif_applied(annotation: RawAnnotation, header: ImageHeader) -> bool:
    """Return whether the annotation tool applied the photo's EXIF orientation."""
    if header.orientation == Orientation():
        return True
    upright_shape, stored_shape = header.shape, header.orientation.transform_shape(header.shape)
    if declared_shape := annotation.declared_shape:
        matches_upright = has_same_aspect_ratio(declared_shape, upright_shape)
        if matches_upright != has_same_aspect_ratio(declared_shape, stored_shape):
            return matches_upright
    fits_upright = _is_in_bounds(annotation, upright_shape)
    if fits_upright != _is_in_bounds(annotation, stored_shape):
        return fits_upright
    if annotation.is_exif_applied is None and annotation.objects:
        annotation.log_issue(
            "The photo has an EXIF orientation and the annotation does not show whether its tool "
            "applied it; the shapes were assumed to be drawn on the upright photo."
        )
    return annotation.is_exif_applied is not False


def _is_in_bounds(annotation: RawAnnotation, shape: Shape) -> bool:
    """Return whether no coordinate exceeds `shape` by more than 2% plus 2 pixels."""
    vertices = [points for raw_object in annotation.objects for points in raw_object.polygons]
    vertices += [
        np.array([[mask.box.right, mask.box.bottom]])
        for raw_object in annotation.objects
        for mask in raw_object.iterate_masks()
    ]
    return all((points <= np.array(shape[::-1]) * 1.02 + 2).all() for points in vertices)


def _clip_mask(mask: Mask, shape: Shape) -> Mask:
    box = mask.box.intersect(Box(0, 0, *shape))
    if box == mask.box:
        return mask
    if box is None:
        return raster.compute_union([])
    return Mask.from_array(mask.get_crop(box), box.top, box.left)
