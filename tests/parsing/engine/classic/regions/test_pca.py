import numpy as np

from parsing.engine.classic.regions.pca import FeaturePCA


def test_project_features_preserves_distances_of_low_rank_features():
    rng = np.random.default_rng(0)
    features = [rng.normal(size=(50, 3)) @ rng.normal(size=(3, 40)), rng.random((50, 1))]
    pca = FeaturePCA.from_features(features, component_count=4)
    assert pca.output_offsets.tolist() == [0, 4, 5]
    projections = np.hsplit(pca.project_features(features).astype(float), [4])
    for feature, projection in zip(features, projections, strict=True):
        distances = [np.linalg.norm(points - points[0], axis=1) for points in (feature, projection)]
        assert np.corrcoef(distances)[0, 1] > 0.999
