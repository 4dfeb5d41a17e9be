import os
import platform
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

from datasets.importing import start_import
from datasets.management.commands.import_dataset import add_import_options
from ftsite import commands
from ftsite.errors import UserError
from parsing.benchmarks import DEFAULT_PARTS, PARTS, SCALE_PARTS, report
from parsing.benchmarks.memory import MemoryMonitor
from parsing.engine.config import PRESETS
from parsing.management import arguments
from parsing.models import TrainedModel


class Command(commands.Command):
    help = "Measure time, memory and learning on a collection, a dataset or generated scenes."
    requires_workers = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_source = parser.add_mutually_exclusive_group(required=True).add_argument
        add_source(
            "path",
            nargs="?",
            type=Path,
            metavar="PATH",
            help="a collection to import, train on and evaluate",
        )
        add_source(
            "--scale",
            type=_parse_scale,
            metavar="FRACTION",
            help="use generated scenes, with this fraction of LM+SUN's image count",
        )
        add_source("--dataset", help="measure an existing model of this dataset")
        parser.add_argument(
            "--parts", nargs="+", choices=PARTS, help=f"default: {' '.join(DEFAULT_PARTS)}"
        )
        arguments.add_model_option(parser, "the dataset's latest")
        add_import_options(parser)
        parser.add_argument(
            "--preset", choices=PRESETS, default="default", help="the preset to train"
        )
        arguments.add_settings_option(
            parser, "change one of the preset's settings; may be repeated"
        )
        for option, default, help in (
            ("--photos", 20, "photos to time a parse on (default: 20)"),
            ("--requests", 500, "requests in the burst (default: 500)"),
            ("--test-images", None, "images that `examples` and `classes` score (default: all)"),
        ):
            parser.add_argument(option, type=_parse_count, default=default, metavar="N", help=help)
        parser.add_argument(
            "--sizes",
            nargs="+",
            type=_parse_count,
            default=[10, 30, 100],
            metavar="N",
            help="training set sizes for `examples` (default: 10 30 100)",
        )
        parser.add_argument(
            "--classes",
            nargs="+",
            default=[],
            metavar="NAME",
            help="the classes that `classes` holds out",
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.benchmarks.context import CORE_COUNT, BenchmarkContext

        selected_parts = options["parts"] or (SCALE_PARTS if options["scale"] else DEFAULT_PARTS)
        machine = {
            "cores": CORE_COUNT,
            "load": os.getloadavg()[0],
            "python": platform.python_version(),
        }
        model, memory_monitor = self.prepare_model(options)
        results: dict[str, Any] = {}
        with ExitStack() as exit_stack:
            context = BenchmarkContext(
                model,
                memory_monitor,
                exit_stack,
                photo_count=options["photos"],
                request_count=options["requests"],
                max_test_images=options["test_images"],
                training_set_sizes=options["sizes"],
                held_out_class_names=options["classes"],
            )
            # Print each part as soon as it finishes, because a full run can take an hour.
            print_section = self.print_status if options["json"] else self.stdout.write
            print_section(report.format_section("machine", machine))
            for name in (name for name in PARTS if name in selected_parts):
                results[name] = import_module(f"parsing.benchmarks.{name}").run_benchmark(context)
                print_section(report.format_section(name, results[name]))
        return {
            "dataset": model.dataset.name,
            "model": model.pk,
            "machine": machine,
            **results,
            "comparisons": report.compute_comparisons(results),
        }

    def format_result(self, result: dict[str, Any]) -> str:
        comparisons = result["comparisons"]
        return report.format_section("comparisons", comparisons) if comparisons else ""

    def prepare_model(self, options: dict[str, Any]) -> tuple[TrainedModel, MemoryMonitor | None]:
        """Return the model to measure and, if it is trained now, the memory samples of its jobs."""
        from parsing.benchmarks import preparation

        preset, changes = options["preset"], dict(options["set"])
        if options["dataset"]:
            if changes or preset != "default":
                raise UserError("--preset and --set are for a new model, not for --dataset.")
            return arguments.get_selected_model(options, default_latest=True), None
        PRESETS[preset].changed(changes)  # Validate the settings before the slow import.
        preparation.require_cold_start()
        with ExitStack() as stack:
            path, order, is_generated = options["path"], options["order"], bool(options["scale"])
            if is_generated:
                self.print_status("Generating scenes.")
                path = stack.enter_context(preparation.generate_scaled_collection(options["scale"]))
                order = "file"
            memory_monitor = stack.enter_context(MemoryMonitor())
            job = start_import(path, name=options["name"], order=order, generated=is_generated)
            model = preparation.train_and_evaluate(job, preset, changes, self.follow_job)
            return model, memory_monitor


def _parse_count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"expected a positive integer, got '{text}'")
    return int(text)


def _parse_scale(text: str) -> float:
    if not 0 < (scale := float(text)) <= 10:
        raise ArgumentTypeError(f"expected a number in (0, 10], such as 0.1, got '{text}'")
    return scale
