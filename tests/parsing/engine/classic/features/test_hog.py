import numpy as np

from parsing.engine.classic.features.hog import FLIPPED_CHANNELS, compute_hog


def make_noise_image(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def compute_reference_hog(image):
    padded = np.pad(image.astype(float), ((1, 1), (1, 1), (0, 0)), "edge")
    grid_shape = image.shape[0] // 8, image.shape[1] // 8
    histograms = np.zeros((*grid_shape, 18))
    for y, x in np.ndindex(image.shape[:2]):
        dy, dx = padded[y + 2, x + 1] - padded[y, x + 1], padded[y + 1, x + 2] - padded[y + 1, x]
        channel = np.argmax(dy**2 + dx**2)
        tie_break = (1e-9 if x % 2 else -1e-9) * np.sign(dy[channel])
        orientation = round(np.arctan2(dy[channel], dx[channel]) * 9 / np.pi + tie_break) % 18
        magnitude = np.hypot(dy[channel], dx[channel])
        for row, column in np.ndindex(grid_shape):
            weights = 1 - np.abs(np.add([y, x], 0.5) / 8 - np.add([row, column], 0.5))
            histograms[row, column, orientation] += weights.clip(0).prod() * magnitude
    unsigned = histograms[..., :9] + histograms[..., 9:]
    energy = np.pad((unsigned**2).sum(axis=2), 1, "edge")
    features = np.zeros((*grid_shape, 32))
    for row, column in np.ndindex(grid_shape):
        for block, (y, x) in enumerate(np.add([row, column], [[0, 0], [0, 1], [1, 0], [1, 1]])):
            norm = np.sqrt(energy[y : y + 2, x : x + 2].sum() + 1e-4)
            signed = np.minimum(histograms[row, column] / norm, 0.2)
            features[row, column, :18] += signed / 2
            features[row, column, 18:27] += np.minimum(unsigned[row, column] / norm, 0.2) / 2
            features[row, column, 27 + block] = signed.sum() / np.sqrt(18)
    return features


def test_compute_hog_matches_reference():
    image = make_noise_image(24, 32)
    np.testing.assert_allclose(compute_hog(image), compute_reference_hog(image), atol=1e-5)


def test_flipped_channels_give_hog_of_flipped_image():
    image = make_noise_image(24, 40)
    flipped = compute_hog(image)[:, ::-1, FLIPPED_CHANNELS]
    np.testing.assert_allclose(flipped, compute_hog(image[:, ::-1]), atol=1e-6)
