"""Estimate a job's remaining time and progress from measured rates.

A plan's estimates are first calibrated by earlier jobs, and then corrected by this job's own rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

# The stage estimates have the weight of this many seconds of measurement.
PRIOR_SECONDS = 10.0
# The current stage's measured rate outweighs its estimate after at most this fraction of it.
MAX_PRIOR_FRACTION = 0.1
# Added to both terms of a ratio, so that a short stage's overhead is not taken for its rate.
SMOOTHING_SECONDS = 2.0


@dataclass(frozen=True)
class StageSample:
    """The planned and the measured duration of a stage of an earlier job."""

    planned_seconds: float
    measured_seconds: float


def calibrate_estimate(planned_seconds: float, samples: Sequence[StageSample]) -> float:
    """Scale `planned_seconds` by the median ratio of measured to planned time in `samples`."""
    ratios = [
        (sample.measured_seconds + SMOOTHING_SECONDS) / (sample.planned_seconds + SMOOTHING_SECONDS)
        for sample in samples
    ]
    ratio = median(ratios or [1])
    return max(0.0, ratio * (planned_seconds + SMOOTHING_SECONDS) - SMOOTHING_SECONDS)


def estimate_seconds_left(
    estimated_seconds: Sequence[float], elapsed_seconds: Sequence[float], stage_fraction: float
) -> float:
    """Return the job's remaining seconds.

    `estimated_seconds` has one value per stage, and `elapsed_seconds` one per started stage. The
    last started stage is running, and `stage_fraction` of it is complete.
    """
    stage_index = len(elapsed_seconds) - 1
    stage_estimate = estimated_seconds[stage_index]
    completed_seconds = sum(estimated_seconds[:stage_index]) + stage_fraction * stage_estimate
    slowdown = (sum(elapsed_seconds) + PRIOR_SECONDS) / (completed_seconds + PRIOR_SECONDS)
    prior_seconds = slowdown * stage_estimate
    # A weighted mean of `elapsed / stage_fraction` and the prior. The first weight is quadratic, so
    # that start-up time before the first progress report is not extrapolated.
    prior_weight = min(MAX_PRIOR_FRACTION, PRIOR_SECONDS / max(prior_seconds, 1e-9)) ** 2
    stage_seconds = (stage_fraction * elapsed_seconds[-1] + prior_weight * prior_seconds) / (
        stage_fraction**2 + prior_weight
    )
    later_seconds = slowdown * sum(estimated_seconds[stage_index + 1 :])
    return (1 - stage_fraction) * stage_seconds + later_seconds


def advance_progress(progress: float, interval_seconds: float, seconds_left: float) -> float:
    """Return `progress`, in [0, 1], after `interval_seconds` at the rate that ends on time.

    The bar is linear in time while `seconds_left` is accurate. A revised estimate changes its
    speed, so it never stops or moves backwards.
    """
    return progress + (1 - progress) * interval_seconds / (interval_seconds + max(seconds_left, 1))
