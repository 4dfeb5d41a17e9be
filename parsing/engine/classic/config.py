"""Configuration of the paper's evidence source."""

from typing import Literal

from pydantic import Field

from parsing.engine.config_base import ConfigSection


class ClassicConfig(ConfigSection):
    terms: Literal["both", "region", "detector", "region_things"] = "both"
    """The data terms to use (Table 1); `region_things` omits the detectors of stuff classes."""
    combination: Literal["approximate_rbf", "linear", "exact_rbf", "likelihood"] = "approximate_rbf"
    """The kernel of the one-vs-all SVMs (Table 3); `likelihood` sums the terms without an SVM."""
    detectors: Literal["lda", "svm"] = "lda"
    """The training method of the per-exemplar detectors (Table 2)."""
    side: int = Field(640, ge=64, le=1536)
    """The maximum image side in pixels; larger photos are downscaled."""

    retrieval_size: int = Field(200, ge=1)
    """The number of images in the retrieval set."""
    retrieval_superpixels: int = Field(1500, ge=0)
    """The retrieval set is extended until it contains this many superpixels."""
    superpixel_scale: float = Field(200, gt=0)
    """k of the Felzenszwalb segmentation, for images of up to 640 pixels."""
    superpixel_blur: float = Field(0.8, gt=0, le=10)
    """σ of the Felzenszwalb segmentation, in pixels."""
    superpixel_area: int = Field(100, ge=16)
    """The minimum area of a superpixel, in pixels."""
    box_gist_side: int = Field(32, ge=16, le=128, multiple_of=4)
    """The side in pixels to which a superpixel's bounding box is resized for GIST."""
    feature_size: int = Field(32, ge=1, le=256)
    """The number of principal components per superpixel feature."""
    neighbours: int = Field(80, ge=1)
    """A feature's search radius is the median distance to the k-th nearest neighbour; this is k."""

    detectors_per_class: int = Field(100, ge=1)
    """k of section 3.2: the maximum number of detectors per class taken from the retrieval set."""
    pyramid_levels: int = Field(4, ge=1, le=20)
    """The number of HOG pyramid levels per octave."""
    lda_ridge: float = Field(0.01, gt=0)
    """The regulariser added to the diagonal of Σ in eq. 4."""
    lda_threshold: float = 3
    """The detection threshold t_d for LDA, in standard deviations of the background score."""
    svm_threshold: float = -1
    """The detection threshold t_d for exemplar-SVMs."""
    svm_cost: float = Field(0.01, gt=0)
    """The regularisation parameter C of an exemplar-SVM."""
    svm_positive_weight: float = Field(50, gt=0)
    """The loss weight of an exemplar-SVM's positive, relative to one negative."""
    mining_images: int = Field(200, ge=1)
    """The number of images without the exemplar's class that are mined for hard negatives."""

    parsed_images: int = Field(2500, ge=1)
    """The maximum number of training images parsed leave-one-out to train the combination SVMs."""
    points: int = Field(250_000, ge=100)
    """The number of training points sampled from those images."""
    even_share: float = Field(1 / 3, ge=0, le=1)
    """The fraction of points sampled class-balanced; the remainder is sampled uniformly."""
    fourier_features: int = Field(4000, ge=1, le=20_000)
    """The number of random Fourier features that approximate the RBF kernel."""
    exact_points: int = Field(8000, ge=10, le=30_000)
    """The number of points on which the exact RBF kernel is trained."""
    folds: int = Field(5, ge=2)
    """The number of cross-validation folds for selecting the SVM hyperparameters."""
    tuning_points: int = Field(25_000, ge=10)
    """The number of points used for cross-validation."""

    @property
    def detection_threshold(self) -> float:
        """t_d of eq. 3 for the configured detector type."""
        return self.lda_threshold if self.detectors == "lda" else self.svm_threshold
