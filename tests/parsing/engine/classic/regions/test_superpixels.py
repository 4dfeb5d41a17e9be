import numpy as np
from skimage.segmentation import felzenszwalb
from sklearn.metrics import adjusted_rand_score

from datasets.generated.street import generate
from parsing.engine.classic.regions.superpixels import segment_image


def test_segment_image_matches_scikit_image():
    image, _ = generate(3, (64, 96))
    actual = segment_image(image, scale=200, sigma=0.8, min_area=30)
    expected = felzenszwalb(image, scale=200, sigma=0.8, min_size=30)
    assert len(np.unique(expected)) > 10
    assert adjusted_rand_score(actual.ravel(), expected.ravel()) > 0.97
    assert np.unique(actual, return_counts=True)[1].min() >= 30
