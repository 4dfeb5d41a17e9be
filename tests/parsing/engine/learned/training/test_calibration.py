import numpy as np

from parsing.engine.learned.training.calibration import fit_rescorer


def sample_instances(count, seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, 3)) * [1, 10, 0] + 5
    return features, (0.55 + 0.15 * (features[:, 0] - 5) + rng.normal(0, 0.15, count)).clip(0, 1)


def test_fit_rescorer_is_calibrated_on_new_instances():
    features, ious = sample_instances(5000, seed=1)
    scores = fit_rescorer(*sample_instances(1000, seed=0)).predict_scores(features)
    for lower in 0, 0.25, 0.5, 0.75:
        in_band = (scores >= lower) & (scores < lower + 0.25)
        assert abs(scores[in_band].mean() - (ious[in_band] > 0.5).mean()) < 0.06


def test_fit_rescorer_returns_none_without_false_positives():
    assert fit_rescorer(np.zeros((50, 3)), np.full(50, 0.9)) is None
