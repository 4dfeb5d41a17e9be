"""Generates one street scene: the ground, the background scenery and the things."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray

from datasets.generated import scenery
from datasets.generated.canvas import Canvas, SpriteInstance
from datasets.generated.classes import CLASSES, THING_COLOURS
from datasets.generated.shapes import (
    Points,
    darken_colour,
    lighten_colour,
    make_rectangle,
    parse_colour,
    parse_colours,
)
from datasets.generated.things import SPRITE_FACTORIES, WHITE
from datasets.masks.mask import Shape
from datasets.palette import Colour
from datasets.scene import Kind, Scene, SceneClass

SCENE_TYPES = ("town", "suburb", "coast")
DOG_COLOURS = ("brown", "black", "white", "ochre")
SIDEWALK_COLOURS = parse_colours("cfc6b8 c4c3c4 d9c3a8")
SEA_COLOURS = parse_colours("2f8fb8 2a7ab0 35a3b5")
GRASS_COLOURS = parse_colours("86b85c 9cbd62 6fab62")
ROAD_COLOUR = parse_colour("565b6b")

# Depths, in metres from the camera.
FOREGROUND_Z, NEAR_KERB_Z, FAR_KERB_Z, FACADE_Z, MAX_SHADOW_Z, HORIZON_Z = 5, 13, 22, 27, 36, 2000
LANE_ZS = (15, 19.3)
SIDEWALK_Z_RANGES = ((11.4, 12.7), (22.5, 26))

# Inclusive range of each thing's count per scene. A negative draw counts as 0, making 0 likelier.
COUNT_RANGES = {
    "car": (1, 4),
    "bus": (-2, 1),
    "truck": (-2, 1),
    "person": (1, 6),
    "dog": (-1, 1),
    "streetlight": (0, 2),
    "sign": (0, 1),
    "bench": (-1, 1),
    "boat": (1, 3),
}


def get_scene_type(seed: int) -> str:
    return SCENE_TYPES[seed % len(SCENE_TYPES)]


def generate(
    seed: int, shape: Shape = (256, 384), classes: Sequence[SceneClass] = CLASSES
) -> tuple[NDArray[np.uint8], Scene]:
    """Return an RGB image (*shape, 3) and its scene: amodal polygons, ordered back to front.

    With `long_tailed` classes the scene has about eight objects, as is typical of large datasets.
    """
    rng, scene_type = Random(seed), get_scene_type(seed)
    canvas, is_sparse = Canvas(rng, shape), tuple(classes) != CLASSES
    if is_sparse:
        names = [scene_class.name for scene_class in classes if scene_class.kind == Kind.THING]
        labels = rng.choices(names, [1 / (rank + 2) for rank in range(len(names))], k=3)
    else:
        labels = [
            name
            for name, count_range in COUNT_RANGES.items()
            for _ in range(rng.randint(*count_range))
        ]
    instances = list(_place_scenery(canvas, scene_type))
    if is_sparse:
        instances = rng.sample(instances, 1)
    labels = [label for label in labels if scene_type == "coast" or not label.endswith("boat")]
    instances += _place_things(canvas, labels)

    canvas.draw_sky()
    _draw_ground(canvas, scene_type)
    for instance in instances:
        if instance.z < MAX_SHADOW_Z:
            canvas.draw_shadow(instance)
    for instance in sorted(instances, key=lambda instance: (-instance.z, -abs(instance.x))):
        canvas.draw_sprite(instance)
    return canvas.render_scene()


def _draw_ground(canvas: Canvas, scene_type: str) -> None:
    """Draw the sea or grass, the sidewalk and the road, with their unannotated markings."""
    rng = canvas.rng

    def draw_marking(rectangle: Points, colour: Colour, alpha: int) -> None:
        canvas.draw_decal(canvas.project_ground_points(rectangle), colour, alpha)

    sidewalk_colour = rng.choice(SIDEWALK_COLOURS)
    if scene_type == "coast":
        canvas.draw_ground_strip("sea", FACADE_Z - 1, HORIZON_Z, rng.choice(SEA_COLOURS))
        for _ in range(30):
            z = FACADE_Z / rng.uniform(0.15, 1)
            x = canvas.unproject_x(rng.random(), z)
            draw_marking(make_rectangle(x, z, x + z * 0.05, z * 1.008), WHITE, 70)
    else:
        canvas.draw_ground_strip("grass", FACADE_Z - 1, HORIZON_Z, rng.choice(GRASS_COLOURS))

    canvas.draw_ground_strip("sidewalk", FOREGROUND_Z, FACADE_Z, sidewalk_colour)
    left, right = (round(canvas.unproject_x(fraction, FACADE_Z)) for fraction in (-0.1, 1.1))
    for x in range(left, right, 2):
        draw_marking(make_rectangle(x, 8, x + 0.03, FACADE_Z), darken_colour(sidewalk_colour), 90)

    road_colour = lighten_colour(ROAD_COLOUR, rng.uniform(0, 0.15))
    canvas.draw_ground_strip("road", NEAR_KERB_Z, FAR_KERB_Z, road_colour)
    far_kerb = canvas.project_ground_strip(FAR_KERB_Z - 0.5, FAR_KERB_Z)
    canvas.draw_decal(far_kerb, darken_colour(sidewalk_colour, 0.35))
    near_kerb = canvas.project_ground_strip(NEAR_KERB_Z - 0.25, NEAR_KERB_Z)
    canvas.draw_decal(near_kerb, lighten_colour(sidewalk_colour, 0.5))
    centre_z, crossing_x = sum(LANE_ZS) / 2, canvas.unproject_x(rng.uniform(-0.5, 1.5), FAR_KERB_Z)
    for x in range(left, right, 4):
        if not crossing_x - 2.5 < x < crossing_x + 4:
            draw_marking(make_rectangle(x, centre_z - 0.1, x + 2, centre_z + 0.1), WHITE, 220)
    if left < crossing_x < right:
        for z in (NEAR_KERB_Z + 0.5 + 1.2 * stripe for stripe in range(7)):
            draw_marking(make_rectangle(crossing_x, z, crossing_x + 3.5, z + 0.6), WHITE, 220)


def _place_scenery(canvas: Canvas, scene_type: str) -> Iterator[SpriteInstance]:
    rng = canvas.rng
    for z in (600.0, 450.0)[: rng.randint(1, 2)]:
        sprite = scenery.create_mountain(rng, z * rng.uniform(0.6, 1.1))
        yield SpriteInstance("mountain", sprite, canvas.unproject_x(rng.random(), z), z)

    z = FACADE_Z if scene_type == "town" else FACADE_Z + 6
    x, end_x = canvas.unproject_x(-0.1, z), canvas.unproject_x(1.05, z)
    while scene_type != "coast" and x < end_x:
        width = rng.uniform(6, 9.5)
        if scene_type == "suburb":
            yield SpriteInstance("house", scenery.create_house(rng, width), x + width / 2, z)
            if rng.random() < 0.6:
                yield SpriteInstance(
                    "fence", scenery.create_fence(rng, width), x + width / 2, FACADE_Z
                )
            x += rng.uniform(2, 7)
        elif rng.random() < 0.8:
            yield SpriteInstance("building", scenery.create_building(rng, width), x + width / 2, z)
        x += width

    for _ in range(rng.randint(2, 4) if scene_type == "suburb" else rng.randint(1, 2)):
        z = rng.uniform(28, 45) if scene_type == "suburb" else rng.uniform(*SIDEWALK_Z_RANGES[1])
        yield SpriteInstance(
            "tree", scenery.create_tree(rng), canvas.unproject_x(rng.random(), z), z
        )


def _place_things(canvas: Canvas, labels: list[str]) -> list[SpriteInstance]:
    """Return an instance per label at a random position, skipping any that collides."""
    rng = canvas.rng
    instances: list[SpriteInstance] = []
    for label in labels:
        colour_name, _, name = label.rpartition(" ")
        colour_name = colour_name or rng.choice(
            DOG_COLOURS if name == "dog" else list(THING_COLOURS)[:12]
        )
        sprite = SPRITE_FACTORIES[name](rng, parse_colour(THING_COLOURS[colour_name]))
        direction = rng.choice((1, -1))
        if name in ("car", "bus", "truck"):
            z = LANE_ZS[direction < 0] + rng.uniform(-0.3, 0.3)
        elif name == "boat":
            z = rng.uniform(55, 130)
        else:
            z = rng.uniform(*SIDEWALK_Z_RANGES[name not in ("person", "dog") or rng.random() < 0.6])
        instance = SpriteInstance(
            label, sprite, canvas.unproject_x(rng.uniform(0.03, 0.97), z), z, direction
        )
        if not any(_detect_collision(instance, other) for other in instances):
            instances.append(instance)
    return instances


def _detect_collision(first: SpriteInstance, second: SpriteInstance) -> bool:
    min_distance = sum(max(x for x, _ in instance.sprite.outline) for instance in (first, second))
    return abs(first.z - second.z) < 0.7 and abs(first.x - second.x) < min_distance + 0.3
