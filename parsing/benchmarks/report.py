"""Compute ratios between benchmark parts, and format metrics as text."""

from parsing.benchmarks import Metrics

# Name -> (numerator, denominator), each as "part.metric".
RATIOS = {
    "encoder_passes_an_image": ("jobs.image_ms", "parse.encoder_pass_ms"),
    "encoder_passes_a_parse": ("parse.whole_ms", "parse.encoder_pass_ms"),
    "encoder_passes_beside_the_encoder": ("parse.all_but_encoder_ms", "parse.encoder_pass_ms"),
    "parse_over_peer_forward": ("parse.whole_ms", "peer.forward_ms"),
    "jobs_over_peer_epoch": ("jobs.total_seconds", "peer.epoch_seconds"),
    "burst_over_engine": ("burst.parses_a_second", "burst.engine_parses_a_second"),
    "update_over_training": ("update.seconds", "update.training_seconds"),
}


def compute_comparisons(metrics_by_part: dict[str, Metrics]) -> Metrics:
    """Return each of `RATIOS` whose numerator and denominator were both measured."""
    values = {
        f"{part}.{name}": value
        for part, metrics in metrics_by_part.items()
        for name, value in metrics.items()
    }
    if "jobs" in metrics_by_part:
        values["jobs.image_ms"] = 1000 * values["jobs.total_seconds"] / values["jobs.images"]
    return {
        name: values[numerator] / values[denominator]
        for name, (numerator, denominator) in RATIOS.items()
        if values.get(numerator) and values.get(denominator)
    }


def format_section(title: str, metrics: Metrics) -> str:
    return "\n".join([title, *_format_metrics(metrics), ""])


def _format_metrics(metrics: Metrics) -> list[str]:
    """Return indented lines. A list value becomes a table, and a dict a nested section."""
    name_width, lines = max(map(len, metrics), default=0), []
    for name, value in metrics.items():
        if isinstance(value, list):
            lines += _format_table(value)
        elif isinstance(value, dict):
            lines += [_format_name(name), *_format_metrics(value)]
        else:
            lines.append(f"{_format_name(name):{name_width}}  {_format_value(value)}")
    return [f"  {line}" for line in lines]


def _format_table(rows: list[Metrics]) -> list[str]:
    columns = []
    for name, first_value in rows[0].items():
        cells = [_format_name(name), *(_format_value(row[name]) for row in rows)]
        align_cell = str.ljust if isinstance(first_value, str) else str.rjust
        columns.append([align_cell(cell, max(map(len, cells))) for cell in cells])
    return ["  ".join(line) for line in zip(*columns, strict=True)]


def _format_name(name: str) -> str:
    return name.replace("_", " ")


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.{2 if abs(value) < 10 else 1}f}"
    return "n/a" if value is None else str(value)
