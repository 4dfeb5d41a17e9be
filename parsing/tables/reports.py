"""Command output for a filled table: the `--json` object and its Markdown form."""

from typing import Any

from parsing.tables.selectors import FilledTable


def build_table_report(table: FilledTable) -> dict[str, Any]:
    rows = [
        {
            "name": row.name,
            "evaluation": row.evaluation and row.evaluation.pk,
            "cells": row.cells,
            "paper_on_lmo": row.paper_cells,
        }
        for row in table.rows
    ]
    return {
        "number": table.number,
        "title": table.title,
        "columns": table.columns,
        "rows": rows,
        "changes": table.changes,
    }


def format_table_report(report: dict[str, Any]) -> str:
    """Return the table as Markdown, with columns aligned for a terminal."""
    rows = [["", *report["columns"]]]
    for row in report["rows"]:
        pairs = zip(row["cells"], row["paper_on_lmo"], strict=True)
        cells = [f"{measured} ({published})" if measured else "" for measured, published in pairs]
        rows.append([row["name"], *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    changes = "".join(f", {key}={value}" for key, value in report["changes"].items())
    title = f"Table {report['number']}: {report['title']}{changes} (in brackets, the paper on LMO)"
    lines = [f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows]
    return "\n".join([title, "", *lines])
