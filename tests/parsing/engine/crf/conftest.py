import numpy as np
import pytest


@pytest.fixture
def noisy_scene():
    """A 24×36 image of three regions, its label map, and noisy unary costs for five labels."""
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:24, :36]
    labels = np.where(np.hypot(rows - 13, columns - 22) < 7, 3, rows + columns / 4 > 12)
    colours = np.array([[90, 140, 220], [120, 120, 120], [0, 0, 0], [180, 90, 70]])
    image = (colours[labels] + rng.normal(0, 8, (24, 36, 3))).astype(np.uint8)
    unary = rng.normal(0, 1.2, (5, 24, 36)) + 2 * (np.arange(5)[:, None, None] != labels)
    return image, labels, unary.astype(np.float32)
