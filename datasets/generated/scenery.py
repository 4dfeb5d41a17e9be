"""Sprites of the vertical stuff classes: buildings, houses, trees, fences and mountains."""

import math
from itertools import pairwise
from random import Random

from datasets.generated.shapes import (
    Sprite,
    SpritePart,
    blend_colours,
    darken_colour,
    lighten_colour,
    make_circle,
    make_rectangle,
    parse_colour,
    parse_colours,
)
from datasets.generated.things import GLASS, REFLECTION, WHITE
from datasets.palette import Colour

WALL_COLOURS = parse_colours(
    "e8b98a d9825f c4604f f0dcb4 9db8c4 e6c36a b8c9a3 d9a5a0 8d99b5 f2e9dc"
)
ROOF_COLOURS = parse_colours("a8483a 5b5566 7d4a3a 3f5f73")
AWNING_COLOURS = parse_colours("c9403a 2d7d6e 2f5d9e e09a2d")
LEAF_COLOURS = parse_colours("4f9a52 3c8757 6fae4e 2f7555 5aa35f d9993a")
STOREY_HEIGHT = 2.9


def create_window(rng: Random, x: float, y: float, wall_colour: Colour) -> list[SpritePart]:
    return [
        SpritePart(
            make_rectangle(x - 0.58, y - 0.14, x + 0.58, y + 1.62), lighten_colour(wall_colour, 0.6)
        ),
        SpritePart(
            make_rectangle(x - 0.46, y, x + 0.46, y + 1.5),
            blend_colours(GLASS, REFLECTION, rng.random() * 0.6),
            is_emissive=rng.random() < 0.45,
        ),
    ]


def create_building(rng: Random, width: float) -> Sprite:
    storey_count, wall_colour, half_width = rng.randint(2, 4), rng.choice(WALL_COLOURS), width / 2
    height = storey_count * STOREY_HEIGHT + 1
    parts = [
        SpritePart(
            make_rectangle(-half_width, 0, half_width, 3.1), darken_colour(wall_colour, 0.16)
        ),
        SpritePart(
            make_rectangle(-half_width, height - 0.6, half_width, height - 0.35),
            darken_colour(wall_colour),
        ),
        SpritePart(
            make_rectangle(-half_width, height - 0.38, half_width, height),
            lighten_colour(wall_colour, 0.55),
        ),
        SpritePart(
            make_rectangle(0.7 - half_width, 0.6, half_width - 2.4, 2.4), GLASS, is_emissive=True
        ),
        SpritePart(
            make_rectangle(half_width - 1.8, 0, half_width - 0.7, 2.3),
            darken_colour(rng.choice(ROOF_COLOURS)),
        ),
    ]
    awning_colour, stripe_count = rng.choice(AWNING_COLOURS), round((width - 2.6) / 0.55) | 1
    edges = [
        0.5 - half_width + (width - 2.7) * stripe / stripe_count
        for stripe in range(stripe_count + 1)
    ]
    for stripe, (left, right) in enumerate(pairwise(edges)):
        parts.append(
            SpritePart(
                make_rectangle(left, 2.2, right, 2.95), WHITE if stripe % 2 else awning_colour
            )
        )
    column_count = round(width / 2.1)
    for storey in range(1, storey_count):
        for column in range(column_count):
            parts += create_window(
                rng,
                width * (column + 0.5) / column_count - half_width,
                storey * STOREY_HEIGHT + 0.9,
                wall_colour,
            )
    ridge = [(0.0, height + rng.uniform(1.2, 2.4))] if rng.random() < 0.3 else []
    outline = [
        (-half_width, 0),
        (half_width, 0),
        (half_width, height),
        *ridge,
        (-half_width, height),
    ]
    return Sprite(outline, wall_colour, parts, depth=9)


def create_house(rng: Random, width: float) -> Sprite:
    wall_colour, half_width, eaves_y = (
        lighten_colour(rng.choice(WALL_COLOURS), 0.3),
        width / 2,
        rng.uniform(3, 3.8),
    )
    ridge, hip, roof_colour = (
        eaves_y + rng.uniform(2, 3),
        rng.uniform(0.8, half_width),
        rng.choice(ROOF_COLOURS),
    )
    roof = [
        (half_width + 0.4, eaves_y),
        (half_width - hip, ridge),
        (hip - half_width, ridge),
        (-half_width - 0.4, eaves_y),
    ]
    parts = [
        SpritePart(
            make_rectangle(-half_width, eaves_y - 0.35, half_width, eaves_y),
            darken_colour(wall_colour),
        ),
        SpritePart(
            make_rectangle(-half_width, 0, half_width, 0.4), darken_colour(wall_colour, 0.3)
        ),
        SpritePart(roof, roof_colour),
        SpritePart([roof[0], roof[1], (half_width - hip / 2, eaves_y)], darken_colour(roof_colour)),
        SpritePart(make_rectangle(-0.5, 0, 0.5, 2.2), rng.choice(AWNING_COLOURS)),
        *create_window(rng, -half_width * 0.58, 1, wall_colour),
        *create_window(rng, half_width * 0.58, 1, wall_colour),
    ]
    return Sprite(
        [(-half_width, 0), (half_width, 0), (half_width, eaves_y), *roof, (-half_width, eaves_y)],
        wall_colour,
        parts,
    )


def create_tree(rng: Random) -> Sprite:
    radius, leaf_colour = rng.uniform(1.4, 2.3), rng.choice(LEAF_COLOURS)
    aspect_ratio, lobe_count = rng.uniform(0.95, 1.45), rng.randint(7, 10)
    centre_y = rng.uniform(1.9, 2.5) + radius * aspect_ratio
    crown = []
    for revolutions in (step / 48 for step in range(1, 48)):
        distance = radius * (0.88 + 0.14 * abs(math.sin(math.pi * lobe_count * revolutions)))
        angle = math.tau * revolutions
        crown.append(
            (distance * math.sin(angle), centre_y - aspect_ratio * distance * math.cos(angle))
        )
    highlight = [
        (x * 0.84 - 0.1 * radius, centre_y + (y - centre_y) * 0.82 + 0.13 * radius)
        for x, y in crown
    ]
    parts = [SpritePart(crown, darken_colour(leaf_colour)), SpritePart(highlight, leaf_colour)]
    for _ in range(6):
        x, y = rng.uniform(-0.5, 0.3) * radius, centre_y + rng.uniform(-0.2, 0.6) * radius
        parts.append(
            SpritePart(
                make_circle(x, y, radius * rng.uniform(0.1, 0.22)),
                lighten_colour(leaf_colour, 0.16),
            )
        )
    return Sprite([(-0.22, 0), (0.22, 0), *crown], parse_colour("6b4a36"), parts)


def create_fence(rng: Random, width: float) -> Sprite:
    wood_colour, height = rng.choice(parse_colours("f1ece0 b98a5a 8f6b4e")), rng.uniform(0.9, 1.3)
    posts = [0.4 * post - width / 2 for post in range(round(width / 0.4) + 1)]
    tips = [point for x in posts[:-1] for point in ((x, height), (x + 0.2, height + 0.18))]
    gaps = [
        SpritePart(make_rectangle(x - 0.03, 0, x + 0.03, height), darken_colour(wood_colour, 0.35))
        for x in posts[1:-1]
    ]
    return Sprite([(posts[0], 0), *tips, (posts[-1], height), (posts[-1], 0)], wood_colour, gaps)


def create_mountain(rng: Random, width: float) -> Sprite:
    height, rock_colour = (
        width * rng.uniform(0.1, 0.17),
        rng.choice(parse_colours("5d7f8f 6a7ba0 5f8a78")),
    )
    ridge = [
        (width * step / 16, height * (1 - abs(step) / 8) * rng.uniform(0.75, 1.15))
        for step in range(-8, 9)
    ]
    faces = [
        SpritePart(
            [peak, *ridge[index + 1 : index + 3], (peak[0] + width / 30, 0)],
            darken_colour(rock_colour, 0.18),
        )
        for index, peak in enumerate(ridge[1:-2], 1)
        if peak[1] > max(ridge[index - 1][1], ridge[index + 1][1])
    ]
    return Sprite(ridge, rock_colour, faces)
