from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from datasets.importing import EMPTY_FRAME_MODES, OPTION_NAMES, ORDERS, start_import
from datasets.importing.report import ImportReport
from ftsite import commands, storage

MAX_PRINTED_SKIP_RECORDS = 20


def add_import_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--name", help="the dataset to create or add to (default: the directory or zip name)"
    )
    parser.add_argument(
        "--order",
        choices=ORDERS,
        default="auto",
        help="occlusion order: from the format if it stores one, else inferred (auto); "
        "later objects in the file are in front (file); always inferred (infer)",
    )


def format_import_report(result: dict) -> str:
    report = ImportReport.from_json(result)
    lines = [*report.summary, *(f"WARNING: {text}" for text in report.warnings), *report.notes]
    if report.skip_records:
        lines.append(f"Skipped or in doubt ({len(report.skip_records):,}):")
    for record in report.skip_records[:MAX_PRINTED_SKIP_RECORDS]:
        source = ", ".join(filter(None, (record["file"], record["object"])))
        lines.append(f"  {source}: {record['reason']}")
    if len(report.skip_records) > MAX_PRINTED_SKIP_RECORDS:
        lines.append("  For the full list, use --json or the admin's import page.")
    if (report.added_count or report.replaced_count) and report.import_id and not report.dry_run:
        lines.append(f"To undo this import: undo_import {report.import_id}")
    return "\n".join(lines)


class Command(commands.Command):
    help = "Import a directory or zip of annotated photos into a new or existing dataset."
    requires_workers = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "path",
            metavar="PATH",
            help="a directory or zip, as exported by the annotation tool, or one annotation file",
        )
        add_import_options(parser)
        parser.add_argument(
            "--dry-run", action="store_true", help="report what would be imported, without saving"
        )
        parser.add_argument(
            "--empty-frames",
            choices=EMPTY_FRAME_MODES,
            default="auto",
            help="whether a frame with no shapes is a negative example or is unannotated "
            "(default: as the format states)",
        )
        parser.add_argument(
            "--overwrite",
            action="store_true",
            help="also import superseded or empty annotations, and photos that were deleted",
        )
        parser.add_argument(
            "--accept-predictions", action="store_true", help="take predictions as ground truth"
        )

    def run_command(self, **options: Any) -> dict:
        job = start_import(
            options["path"],
            name=options["name"],
            dry_run=options["dry_run"],
            **{name: options[name] for name in OPTION_NAMES},
        )
        result = self.follow_job(job).result
        if result["dry_run"] and result["contact_sheet"]:
            path = settings.FT_HOME / "contact-sheet.jpg"
            path.write_bytes(storage.read_file(result["contact_sheet"]))
            return result | {"contact_sheet_file": str(path)}
        return result

    def format_result(self, result: dict) -> str:
        lines = [format_import_report(result)]
        if path := result.get("contact_sheet_file"):
            lines.append(f"To check how the photos were read, open {path}")
        return "\n".join(lines)
