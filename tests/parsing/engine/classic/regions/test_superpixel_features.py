import numpy as np
from scipy import ndimage

from parsing.engine.classic.features.visual_words import WordMaps
from parsing.engine.classic.regions.superpixel_features import (
    apply_hellinger_map,
    compute_superpixel_features,
)


def test_compute_superpixel_features_returns_twenty_features_of_rectangle():
    superpixels = np.zeros((24, 32), np.int32)
    superpixels[6:12, 8:20] = 1
    image = np.zeros((48, 64, 3), np.uint8)
    image[12:24, 16:40] = 200, 100, 40
    texton, sift = np.random.default_rng(0).integers(0, 100, (2, 24, 32))
    features = compute_superpixel_features(image, superpixels, WordMaps(texton, sift, sift), 32)
    assert len(features) == 20
    centred_mask, size, log_area, _, top, *histograms = (feature[1] for feature in features[:15])
    assert centred_mask.reshape(8, 8)[:, 0].tolist() == [0, 0, 255, 255, 255, 255, 0, 0]
    geometry = [*size**2, *np.exp(log_area), *top]
    np.testing.assert_allclose(geometry, [1 / 4, 3 / 8, 3 / 32, 1 / 4], 1e-5)
    assert features[15][1].tolist() == [200, 100, 40]
    assert features[16][1].tolist() == [0, 0, 0]

    interior = superpixels == 1
    dilated = ndimage.binary_dilation(interior, np.ones((11, 11)))
    expected_words = [texton[interior], texton[dilated], sift[interior], sift[dilated]]
    expected_words += [sift[12:17, 8:20], sift[1:6, 8:20], sift[6:12, 20:25], sift[6:12, 3:8]]
    for actual, words in zip(histograms[:4] + histograms[6:], expected_words, strict=True):
        expected = apply_hellinger_map(np.bincount(words.ravel(), minlength=100))
        np.testing.assert_allclose(actual, expected)
