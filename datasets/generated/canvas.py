"""Renders sprites through a pinhole camera, and records each drawn object's amodal polygon.

World coordinates are in metres: x along the street, y up, and z across it, away from the camera.
Image coordinates are (x, y) in supersampled pixels.
"""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from datasets.generated.shapes import (
    Points,
    Sprite,
    blend_colours,
    compute_convex_hull,
    darken_colour,
    make_circle,
    make_rectangle,
    parse_colour,
)
from datasets.masks.mask import Shape
from datasets.palette import Colour
from datasets.scene import Scene, SceneObject

SUPERSAMPLING_FACTOR = 2
EMISSIVE_COLOUR = parse_colour("ffd98a")
# In metres. Fog blends a colour towards the horizon's by z / FOG_DISTANCE, at most by half.
FOG_DISTANCE = 700


@dataclass(frozen=True)
class Lighting:
    """`tint` multiplies every colour. `shadow_scale` is shadow length per unit of height."""

    zenith_colour: Colour
    horizon_colour: Colour
    tint: Colour
    shadow_scale: float
    lamps_on: bool = False


LIGHTING_PRESETS = (
    # Noon
    Lighting(parse_colour("4f9fe0"), parse_colour("d5edf7"), parse_colour("ffffff"), 0.45),
    # Morning
    Lighting(parse_colour("6fb1dd"), parse_colour("fdebcf"), parse_colour("fff8ec"), 0.9),
    # Evening
    Lighting(parse_colour("6c8fcb"), parse_colour("ffcf94"), parse_colour("ffe6c8"), 1.4),
    # Overcast
    Lighting(parse_colour("9fb0c0"), parse_colour("e3e7ea"), parse_colour("e4e8ee"), 0.2),
    # Dusk
    Lighting(
        parse_colour("3a3f85"), parse_colour("f7a07e"), parse_colour("c4aec6"), 1.1, lamps_on=True
    ),
    # Night
    Lighting(
        parse_colour("111a3f"), parse_colour("44578f"), parse_colour("7482b5"), 0.3, lamps_on=True
    ),
)


@dataclass(frozen=True)
class SpriteInstance:
    """A sprite on the ground plane at (`x`, `z`). A `direction` of -1 flips it horizontally."""

    label: str
    sprite: Sprite
    x: float
    z: float
    direction: int = 1


class Canvas:
    """An image of `shape`, with a camera and lighting drawn from `rng`."""

    def __init__(self, rng: Random, shape: Shape) -> None:
        self.rng, self.shape = rng, shape
        self.height, self.width = (size * SUPERSAMPLING_FACTOR for size in shape)
        [self.lighting] = rng.choices(LIGHTING_PRESETS, weights=(4, 4, 4, 1, 2, 1))
        self.sun_direction = rng.uniform(-1, 1)
        yaw = rng.uniform(-0.3, 0.3)
        self.sin_yaw, self.cos_yaw = math.sin(yaw), math.cos(yaw)
        self.focal_length = max(self.width, 1.4 * self.height) * rng.uniform(0.8, 1)
        self.horizon_y = self.height * rng.uniform(0.48, 0.58)
        # At this height, the ground at a distance of 10 m projects to the bottom edge.
        self.camera_height = 10 * (self.height - self.horizon_y) / self.focal_length
        self.image = Image.new("RGB", (self.width, self.height))
        self.draw = ImageDraw.Draw(self.image, "RGBA")
        self.objects: list[SceneObject] = []

    def unproject_x(self, width_fraction: float, z: float) -> float:
        """Return the world x that, at depth `z`, projects to `width_fraction` of the width."""
        slope = (width_fraction - 0.5) * self.width / self.focal_length
        return z * (self.sin_yaw + slope * self.cos_yaw) / (self.cos_yaw - slope * self.sin_yaw)

    def project_point(self, x: float, y: float, z: float) -> tuple[float, float]:
        scale = self.focal_length / max(x * self.sin_yaw + z * self.cos_yaw, 1)
        camera_x = x * self.cos_yaw - z * self.sin_yaw
        return self.width / 2 + camera_x * scale, self.horizon_y + (self.camera_height - y) * scale

    def project_sprite_points(
        self, points: Points, instance: SpriteInstance, z_offset: float = 0
    ) -> Points:
        """Return the image coordinates of `points`, given as (x, y) relative to `instance`."""
        return [
            self.project_point(instance.x + instance.direction * x, y, instance.z + z_offset)
            for x, y in points
        ]

    def project_ground_points(self, points: Points) -> Points:
        """Return the image coordinates of `points`, given as (x, z) on the ground plane."""
        return [self.project_point(x, 0, z) for x, z in points]

    def project_ground_strip(self, near_z: float, far_z: float) -> Points:
        """Return the polygon of the ground between two depths, across the full image width."""
        corners = (0, near_z), (1, near_z), (1, far_z), (0, far_z)
        return self.project_ground_points(
            [(self.unproject_x(fraction, z), z) for fraction, z in corners]
        )

    def shade_colour(self, colour: Colour, z: float = 0) -> Colour:
        """Return `colour` with the lighting's tint and the fog at depth `z`."""
        red, green, blue = (a * b // 255 for a, b in zip(colour, self.lighting.tint, strict=True))
        fog_fraction = min(z / FOG_DISTANCE, 0.5)
        return blend_colours((red, green, blue), self.lighting.horizon_colour, fog_fraction)

    def add_annotation(self, label: str, polygon: Points) -> None:
        points = np.round(np.array(polygon) / SUPERSAMPLING_FACTOR, 1)
        self.objects.append(SceneObject(label, (points,)))

    def draw_glow(self, x: float, y: float, radius: float, colour: Colour) -> None:
        for ring in range(1, 9):
            self.draw.circle((x, y), radius * (ring / 8) ** 1.5, (*colour, 16))

    def draw_sky(self) -> None:
        """Draw the sky's gradient, the sun and clouds, and annotate them as one object."""
        rng, lighting = self.rng, self.lighting
        fractions = np.minimum(np.arange(self.height) / self.horizon_y, 1)[:, None, None] ** 1.5
        horizon_colour = np.array(lighting.horizon_colour)
        gradient = (1 - fractions) * lighting.zenith_colour + fractions * horizon_colour
        self.image.paste(Image.fromarray(gradient.astype(np.uint8)).resize(self.image.size))
        x = self.width * (0.5 - 0.42 * self.sun_direction)
        y = self.horizon_y * (0.15 + 0.38 * lighting.shadow_scale)
        self.draw_glow(x, y, self.focal_length * 0.16, parse_colour("fff3d0"))
        self.draw.circle((x, y), self.focal_length * 0.025, parse_colour("fffbe8"))
        white = self.shade_colour(parse_colour("ffffff"))
        cloud_colour = blend_colours(white, lighting.horizon_colour, 0.25)
        for _ in range(rng.randint(1, 5)):
            x, y = rng.uniform(0, self.width), self.horizon_y * rng.uniform(0.12, 0.7)
            size = self.focal_length * rng.uniform(0.02, 0.045)
            for offset, scale in (-1.3, 0.6), (-0.4, 1.1), (0.7, 0.8), (1.5, 0.45):
                circle = make_circle(x + offset * size, y - 0.2 * scale * size, scale * size)
                self.draw.polygon([(px, min(py, y)) for px, py in circle], cloud_colour)
        sky_polygon = make_rectangle(0, 0, self.width, self.horizon_y + self.height * 0.04)
        self.add_annotation("sky", sky_polygon)

    def draw_ground_strip(self, label: str, near_z: float, far_z: float, colour: Colour) -> None:
        polygon = self.project_ground_strip(near_z, far_z)
        self.draw.polygon(polygon, self.shade_colour(colour))
        self.add_annotation(label, polygon)

    def draw_decal(self, polygon: Points, colour: Colour, alpha: int = 255) -> None:
        """Draw `polygon`, in image coordinates, without annotating it."""
        self.draw.polygon(polygon, (*self.shade_colour(colour), alpha))

    def draw_shadow(self, instance: SpriteInstance) -> None:
        scale = self.lighting.shadow_scale
        points = [
            (
                instance.x + instance.direction * x + y * scale * self.sun_direction,
                instance.z - min(y * 0.45, 3.5),
            )
            for x, y in instance.sprite.outline
        ]
        self.draw.polygon(self.project_ground_points(points), (22, 24, 70, 58))

    def draw_sprite(self, instance: SpriteInstance) -> None:
        """Draw and annotate `instance`, unless under 2 pixels of its width are in the image."""
        sprite, z = instance.sprite, instance.z
        front_face = silhouette = self.project_sprite_points(sprite.outline, instance)
        if sprite.depth:
            back_face = self.project_sprite_points(sprite.outline, instance, sprite.depth)
            silhouette = compute_convex_hull(front_face + back_face)
        xs, margin = [x for x, _ in silhouette], 2 * SUPERSAMPLING_FACTOR
        if max(xs) < margin or min(xs) > self.width - margin:
            return
        self.draw.polygon(silhouette, self.shade_colour(darken_colour(sprite.colour, 0.3), z))
        self.draw.polygon(front_face, self.shade_colour(sprite.colour, z))
        for part in sprite.parts:
            is_lit = part.is_emissive and self.lighting.lamps_on
            colour = EMISSIVE_COLOUR if is_lit else self.shade_colour(part.colour, z)
            self.draw.polygon(self.project_sprite_points(part.points, instance), colour)
        if sprite.light_position and self.lighting.lamps_on:
            [(x, y)] = self.project_sprite_points([sprite.light_position], instance)
            self.draw_glow(x, y, 1.8 * self.focal_length / z, EMISSIVE_COLOUR)
        self.add_annotation(instance.label, silhouette)

    def render_scene(self) -> tuple[NDArray[np.uint8], Scene]:
        """Return the RGB image (*shape, 3), with noise added, and its objects back to front."""
        noise = np.random.default_rng(self.rng.getrandbits(32)).integers(-3, 4, (*self.shape, 1))
        pixels = (np.asarray(self.image.reduce(SUPERSAMPLING_FACTOR)) + noise).clip(0, 255)
        return pixels.astype(np.uint8), Scene(self.shape[1], self.shape[0], self.objects)
