"""Sprites, polygons and colours. Coordinates are in metres, with y up from the ground."""

import math
from dataclasses import dataclass, field

from datasets.palette import Colour

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class SpritePart:
    """A filled polygon. An emissive part is lit when the lighting has its lamps on."""

    points: Points
    colour: Colour
    is_emissive: bool = False


@dataclass(frozen=True)
class Sprite:
    """A vertical polygon: `outline` filled with `colour`, with `parts` drawn over it.

    A sprite with a `depth` is extruded along z, and must be convex. `light_position` is the centre
    of its glow, if it is a light source.
    """

    outline: Points
    colour: Colour
    parts: list[SpritePart] = field(default_factory=list)
    depth: float = 0.0
    light_position: tuple[float, float] | None = None


def parse_colour(hex_code: str) -> Colour:
    red, green, blue = bytes.fromhex(hex_code)
    return red, green, blue


def parse_colours(hex_codes: str) -> list[Colour]:
    return [parse_colour(hex_code) for hex_code in hex_codes.split()]


def blend_colours(first: Colour, second: Colour, fraction: float) -> Colour:
    red, green, blue = (round(a + (b - a) * fraction) for a, b in zip(first, second, strict=True))
    return red, green, blue


def darken_colour(colour: Colour, fraction: float = 0.22) -> Colour:
    """Return `colour` blended towards dark blue, which looks more natural than black."""
    return blend_colours(colour, (24, 26, 66), fraction)


def lighten_colour(colour: Colour, fraction: float = 0.22) -> Colour:
    """Return `colour` blended towards pale yellow."""
    return blend_colours(colour, (255, 250, 222), fraction)


def make_rectangle(left: float, bottom: float, right: float, top: float) -> Points:
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def make_arc(
    x: float, y: float, radius: float, start_angle: float, end_angle: float, segment_count: int = 8
) -> Points:
    """Return `segment_count + 1` points. Angles are in degrees, anticlockwise from the x axis."""
    angles = (
        math.radians(start_angle + (end_angle - start_angle) * step / segment_count)
        for step in range(segment_count + 1)
    )
    return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]


def make_circle(x: float, y: float, radius: float) -> Points:
    return make_arc(x, y, radius, 0, 337.5, 15)


def compute_convex_hull(points: Points) -> Points:
    """Return the hull's vertices, by Andrew's monotone chain algorithm."""

    def build_chain(sorted_points: Points) -> Points:
        chain: Points = []
        for x, y in sorted_points:
            while len(chain) > 1:
                (ax, ay), (bx, by) = chain[-2:]
                if (bx - ax) * (y - ay) > (by - ay) * (x - ax):
                    break
                chain.pop()
            chain.append((x, y))
        return chain[:-1]

    return build_chain(sorted(points)) + build_chain(sorted(points, reverse=True))
