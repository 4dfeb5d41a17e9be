from parsing.benchmarks.report import compute_comparisons, format_section


def test_compute_comparisons_omits_unmeasured_ratios():
    parts = {
        "jobs": {"total_seconds": 30, "images": 100},
        "parse": {"whole_ms": 300, "encoder_pass_ms": 600},
        "update": {"seconds": 2, "training_seconds": None},
    }
    assert compute_comparisons(parts) == {
        "encoder_passes_an_image": 0.5,
        "encoder_passes_a_parse": 0.5,
    }
    parts["parse"]["all_but_encoder_ms"] = 60
    parts["update"]["training_seconds"] = 25
    parts |= {"burst": {"parses_a_second": 3, "engine_parses_a_second": 4}}
    parts |= {"peer": {"forward_ms": 1000, "epoch_seconds": 150}}
    assert compute_comparisons(parts) == {
        "encoder_passes_an_image": 0.5,
        "encoder_passes_a_parse": 0.5,
        "encoder_passes_beside_the_encoder": 0.1,
        "parse_over_peer_forward": 0.3,
        "jobs_over_peer_epoch": 0.2,
        "burst_over_engine": 0.75,
        "update_over_training": 0.08,
    }


def test_format_section_aligns_scalars_and_tables():
    stages = [{"stage": "Encoding", "seconds": 1234.56}, {"stage": "Saving", "seconds": None}]
    assert format_section(
        "jobs", {"images": 3, "stages": stages, "total_mb": 0.5}
    ).splitlines() == [
        "jobs",
        "  images    3",
        "  stage     seconds",
        "  Encoding  1,234.6",
        "  Saving        n/a",
        "  total mb  0.50",
    ]
