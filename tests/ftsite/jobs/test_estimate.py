import pytest

from ftsite.jobs.estimate import (
    StageSample,
    advance_progress,
    calibrate_estimate,
    estimate_seconds_left,
)


@pytest.mark.parametrize(
    ("estimated_seconds", "elapsed_seconds", "stage_fraction", "expected"),
    [
        ([10, 30], [0], 0, 40),
        ([10, 30, 60], [10, 15], 0.5, 75),
        ([100, 200, 100], [300, 300], 0.5, 600),
        ([0], [4], 0.5, 4),
        ([100], [1], 0, 110),
    ],
    ids=["start", "accurate", "three times slower", "zero estimate", "no report yet"],
)
def test_estimate_seconds_left(estimated_seconds, elapsed_seconds, stage_fraction, expected):
    seconds_left = estimate_seconds_left(estimated_seconds, elapsed_seconds, stage_fraction)
    assert seconds_left == pytest.approx(expected, rel=0.05)


def test_calibrate_estimate_uses_median_and_does_not_extrapolate_overhead():
    samples = [StageSample(10, seconds) for seconds in (0, 30, 500)]
    assert calibrate_estimate(10, samples) == pytest.approx(30)
    assert calibrate_estimate(10, []) == 10
    assert calibrate_estimate(100, [StageSample(0.01, 0.2)]) == pytest.approx(110, abs=1)


def simulate_progress(estimated_seconds, actual_seconds):
    """Return the progress after each second of a job whose stages report linearly."""
    history = [0]
    for index, duration in enumerate(actual_seconds):
        for second in range(1, duration + 1):
            elapsed_seconds = [*actual_seconds[:index], second]
            left = estimate_seconds_left(estimated_seconds, elapsed_seconds, second / duration)
            history.append(advance_progress(history[-1], 1, left))
    return history


def test_progress_is_linear_with_accurate_estimates():
    history = simulate_progress([20, 60, 20], [20, 60, 20])
    assert history == pytest.approx([second / 100 for second in range(101)], abs=0.01)


def test_progress_keeps_moving_through_underestimated_stage():
    history = simulate_progress([10, 1, 10], [15, 70, 15])
    assert sum(0.45 < progress < 0.55 for progress in history) < 20
    assert history == sorted(set(history))
