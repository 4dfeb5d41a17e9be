"""Sprites of the thing classes. Each faces right, is centred on x = 0 and has a main `colour`."""

from collections.abc import Callable
from random import Random

from datasets.generated.shapes import (
    Points,
    Sprite,
    SpritePart,
    darken_colour,
    lighten_colour,
    make_arc,
    make_circle,
    make_rectangle,
    parse_colour,
    parse_colours,
)
from datasets.palette import Colour

GLASS, REFLECTION, TYRE, STEEL, LAMP, WHITE = parse_colours(
    "31506e 7fa9c6 23242e b9c0c9 fff1c2 f6f3ea"
)
SKIN_COLOURS = parse_colours("f3c9a5 e0a87e b97f56 8a5a3b 5f3d2b")
HAIR_COLOURS = parse_colours("2a2024 4d3223 9c5a2c d9b36a c9c9cc")
TROUSER_COLOURS = parse_colours("27324f 3b3b45 4a6794 6e5a46 d8d2c2")


def _create_vehicle(
    top: Points,
    colour: Colour,
    axle_xs: list[float],
    wheel_radius: float,
    details: list[SpritePart],
) -> Sprite:
    """Return a sprite with wheels. `top` is the profile from the front bumper to the rear one."""
    front, back = top[0][0], top[-1][0]
    sill = make_rectangle(back, wheel_radius, front, wheel_radius + 0.17)
    headlight = make_rectangle(front - 0.3, wheel_radius + 0.28, front - 0.04, wheel_radius + 0.43)
    tail_light = make_rectangle(back + 0.03, wheel_radius + 0.35, back + 0.2, wheel_radius + 0.52)
    parts = [
        SpritePart(sill, darken_colour(colour, 0.35)),
        *details,
        SpritePart(headlight, LAMP, is_emissive=True),
        SpritePart(tail_light, parse_colour("c2262e")),
    ]
    outline = [*top, (back, wheel_radius)]
    for x in axle_xs:
        outline += make_arc(x, wheel_radius, wheel_radius, 180, 360, 6)
        wheel_arch = make_arc(x, wheel_radius, wheel_radius * 1.2, 0, 180)
        parts.append(SpritePart(wheel_arch, darken_colour(colour, 0.6)))
        for scale, ring_colour in (1, TYRE), (0.58, STEEL), (0.2, TYRE):
            ring = make_circle(x, wheel_radius, wheel_radius * scale)
            parts.append(SpritePart(ring, ring_colour))
    return Sprite([*outline, (front, wheel_radius)], colour, parts)


def create_car(rng: Random, colour: Colour) -> Sprite:
    half_length, roof_y = rng.uniform(1.9, 2.3), rng.uniform(1.45, 1.8)
    boot_x, windscreen_x = -half_length + rng.choice([0.08, 0.15, 0.7]), half_length * 0.5
    slope = 0.6 if boot_x > 0.5 - half_length else 0.35
    top = [
        (half_length, 0.65),
        (half_length - 0.08, 0.84),
        (half_length - 0.4, 0.95),
        (windscreen_x, 1.02),
        (windscreen_x - 0.62, roof_y - 0.06),
        (windscreen_x - 0.9, roof_y),
        (boot_x + slope + 0.25, roof_y),
        (boot_x + slope, roof_y - 0.07),
        (boot_x, 1.05),
        (0.05 - half_length, 0.98),
        (-half_length, 0.7),
    ]
    pane = [
        (windscreen_x - 0.14, 1.02),
        (windscreen_x - 0.7, roof_y - 0.12),
        (boot_x + slope + 0.1, roof_y - 0.12),
    ]
    reflection = [(-0.05, 1.02), (0.25, 1.02), (0.05, roof_y - 0.12), (-0.2, roof_y - 0.12)]
    details = [
        SpritePart([*pane, (boot_x + 0.22, 1.02)], GLASS),
        SpritePart(reflection, REFLECTION),
        SpritePart(make_rectangle(-0.42, 1.0, -0.32, roof_y - 0.1), colour),
        SpritePart(make_rectangle(-0.385, 0.5, -0.355, 1.0), darken_colour(colour)),
        SpritePart(
            make_rectangle(0.25 - half_length, 0.86, half_length - 0.45, 0.91),
            lighten_colour(colour, 0.4),
        ),
    ]
    return _create_vehicle(top, colour, [0.8 - half_length, half_length - 0.8], 0.35, details)


def create_bus(rng: Random, colour: Colour) -> Sprite:
    half_length = rng.uniform(4.2, 5.2)
    top = [
        (half_length, 1.4),
        *make_arc(half_length - 0.55, 2.7, 0.4, 0, 90, 3),
        *make_arc(0.3 - half_length, 2.8, 0.3, 90, 180, 3),
    ]
    details = [
        SpritePart([(half_length - 0.14, 2.7), *top[1:]], WHITE),
        SpritePart(make_rectangle(-half_length, 1.2, half_length, 1.35), WHITE),
    ]
    width = (2 * half_length - 2) / 6
    for left in (0.3 - half_length + width * index for index in range(6)):
        details.append(
            SpritePart(
                make_rectangle(left, 1.6, left + width - 0.14, 2.55), GLASS, is_emissive=True
            )
        )
        details.append(
            SpritePart(
                [(left, 2.0), (left + 0.55, 2.55), (left, 2.55)], REFLECTION, is_emissive=True
            )
        )
    for left in half_length - 1.5, half_length - 0.95:
        details.append(
            SpritePart(make_rectangle(left, 0.75, left + 0.48, 2.55), GLASS, is_emissive=True)
        )
    return _create_vehicle(top, colour, [2 - half_length, half_length - 2.4], 0.48, details)


def create_truck(rng: Random, colour: Colour) -> Sprite:
    half_length, height = rng.uniform(2.8, 3.6), rng.uniform(2.8, 3.4)
    cab_x = half_length - 1.8
    top = [
        (half_length, 1.3),
        (half_length - 0.5, 2.3),
        (cab_x, 2.35),
        (cab_x, height),
        (-half_length, height),
    ]
    pane = [
        (half_length - 0.25, 1.45),
        (half_length - 0.62, 2.15),
        (cab_x + 0.45, 2.15),
        (cab_x + 0.45, 1.45),
    ]
    details = [
        SpritePart(make_rectangle(-half_length, 1.05, cab_x, height), lighten_colour(colour, 0.8)),
        SpritePart(make_rectangle(-half_length, 1.35, cab_x, 1.55), colour),
        SpritePart(make_circle((cab_x - half_length) / 2, (height + 1.6) / 2, 0.42), colour),
        SpritePart(pane, GLASS),
    ]
    return _create_vehicle(top, colour, [1.3 - half_length, half_length - 1.05], 0.46, details)


def create_person(rng: Random, colour: Colour) -> Sprite:
    stride, skin = rng.uniform(0.08, 0.36), rng.choice(SKIN_COLOURS)
    legs = [(-0.19, 0.9), (-stride - 0.1, 0), (0.1 - stride, 0), (0, 0.62)]
    legs += [(stride - 0.06, 0), (stride + 0.16, 0), (0.19, 0.9)]
    head = make_arc(0.02, 1.66, 0.15, -60, 240)
    outline = [*legs, (0.23, 0.85), (0.21, 1.38), (0.1, 1.5), *head, (-0.2, 1.43), (-0.24, 0.85)]
    hand_x = -stride * 0.4
    parts = [
        SpritePart(legs, rng.choice(TROUSER_COLOURS)),
        SpritePart(head, skin),
        SpritePart([*make_arc(0.02, 1.66, 0.155, 35, 215), (0, 1.68)], rng.choice(HAIR_COLOURS)),
        SpritePart(
            [(-0.07, 1.4), (0.07, 1.4), (hand_x + 0.06, 0.95), (hand_x - 0.06, 0.95)],
            darken_colour(colour),
        ),
        SpritePart(make_circle(hand_x, 0.91, 0.055), skin),
    ]
    return Sprite(outline, colour, parts)


def create_dog(rng: Random, colour: Colour) -> Sprite:
    tail_y = rng.uniform(0.6, 0.85)
    outline = [
        (-0.45, 0),
        (-0.33, 0),
        (-0.24, 0.3),
        (0.14, 0.28),
        (0.2, 0),
        (0.33, 0),
        (0.36, 0.52),
    ]
    outline += [(0.62, 0.56), (0.63, 0.67), (0.42, 0.8), (0.26, 0.78), (0.16, 0.57), (-0.32, 0.56)]
    outline += [(-0.55, tail_y), (-0.58, tail_y - 0.06), (-0.43, 0.45)]
    ear = SpritePart([(0.27, 0.78), (0.39, 0.79), (0.29, 0.57)], darken_colour(colour, 0.5))
    return Sprite(
        outline,
        colour,
        [ear, SpritePart(make_circle(-0.12, 0.45, 0.1), lighten_colour(colour, 0.6))],
    )


def create_boat(rng: Random, colour: Colour) -> Sprite:
    half_length, mast_height = rng.uniform(3.5, 5), rng.uniform(8, 12)
    mainsail, jib = (
        [(0, mast_height), (0.8 - half_length, 1.7), (0, 1.5)],
        [(half_length - 0.5, 1.3), (0, mast_height), (0, 1.5)],
    )
    outline = [
        (1 - half_length, 0),
        (half_length - 1.4, 0),
        (half_length, 1.3),
        *jib[:2],
        mainsail[1],
        (-half_length, 1.2),
    ]
    return Sprite(
        outline, colour, [SpritePart(mainsail, WHITE), SpritePart(jib, lighten_colour(colour, 0.6))]
    )


def create_streetlight(rng: Random, colour: Colour) -> Sprite:
    top = rng.uniform(4.2, 5.2)
    right_side = [
        (0.18, 0),
        (0.16, 0.8),
        (0.09, 0.95),
        (0.08, top),
        (0.2, top + 0.05),
        (0.32, top + 0.65),
        (0.42, top + 0.68),
    ]
    outline = [*right_side, (0, top + 1), *((-x, y) for x, y in reversed(right_side))]
    glass = [(-0.14, top + 0.12), (0.14, top + 0.12), (0.25, top + 0.62), (-0.25, top + 0.62)]
    return Sprite(
        outline,
        darken_colour(colour, 0.45),
        [SpritePart(glass, LAMP, is_emissive=True)],
        light_position=(0, top + 0.35),
    )


def create_sign(rng: Random, colour: Colour) -> Sprite:
    y, segment_count = rng.uniform(2.4, 2.9), rng.choice([4, 12])
    plate = make_arc(0, y, 0.52, -83, 263, segment_count)
    parts = [
        SpritePart(plate, colour),
        SpritePart(make_rectangle(-0.28, y - 0.08, 0.28, y + 0.08), WHITE),
    ]
    return Sprite([(-0.06, 0), (0.06, 0), *plate], STEEL, parts)


def create_bench(rng: Random, colour: Colour) -> Sprite:
    half_length = rng.uniform(0.8, 1.1)
    right_side = [
        (half_length - 0.24, 0.38),
        (half_length - 0.22, 0),
        (half_length - 0.1, 0),
        (half_length - 0.1, 0.38),
        (half_length, 0.4),
        (half_length, 0.52),
        (half_length - 0.06, 0.95),
    ]
    slats = [
        SpritePart(
            make_rectangle(0.06 - half_length, y, half_length - 0.06, y + 0.05),
            darken_colour(colour, 0.5),
        )
        for y in (0.53, 0.73)
    ]
    return Sprite([*right_side, *((-x, y) for x, y in reversed(right_side))], colour, slats)


SPRITE_FACTORIES: dict[str, Callable[[Random, Colour], Sprite]] = {
    "car": create_car,
    "bus": create_bus,
    "truck": create_truck,
    "person": create_person,
    "dog": create_dog,
    "boat": create_boat,
    "streetlight": create_streetlight,
    "sign": create_sign,
    "bench": create_bench,
}
