from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ftsite import commands
from ftsite.errors import UserError
from parsing.management import arguments


class Command(commands.Command):
    help = "Write a model to one file, for `import_model` or `parse` on another machine."

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_dataset_argument(parser)
        parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new file")
        arguments.add_model_option(parser)

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.services.model_transfer import export_model

        model, path = arguments.get_selected_model(options), options["out"].expanduser().absolute()
        data = export_model(model)
        try:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            elif path.stat().st_size != len(data) or path.read_bytes() != data:
                raise UserError(f"{path} already exists. Move it, or choose another file name.")
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from error
        return {
            "model": model.pk,
            "dataset": model.dataset.name,
            "out": str(path),
            "bytes": len(data),
        }

    def format_result(self, result: dict[str, Any]) -> str:
        return (
            f"Wrote model {result['model']} to {result['out']} ({result['bytes'] / 2**20:,.1f} MB)."
        )
