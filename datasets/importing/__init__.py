"""Dataset import: `request` submits the job, `job` reads the files, `publish` commits them."""

from datasets.importing.request import (
    EMPTY_FRAME_MODES,
    OPTION_NAMES,
    ORDERS,
    confirm_import,
    has_input_files,
    start_import,
    start_upload,
)

__all__ = [
    "EMPTY_FRAME_MODES",
    "OPTION_NAMES",
    "ORDERS",
    "confirm_import",
    "has_input_files",
    "start_import",
    "start_upload",
]
