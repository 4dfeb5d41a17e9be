"""Locating the encoder's checkpoint, and identifying its weights by a hash."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import huggingface_hub

from ftsite.errors import UserError

# A model is valid only with the weights it was trained on, so the default encoder is pinned.
PINNED_REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
CHECKPOINT_PATTERNS = ["config.json", "model*.safetensors", "model.safetensors.index.json"]


@dataclass(frozen=True)
class Checkpoint:
    """`name` is the value of `learned.encoder`, and `sha256` the hex digest of the weight files."""

    name: str
    directory: Path
    sha256: str


def locate_checkpoint(name: str, expected_sha256: str | None = None) -> Checkpoint:
    """Return the checkpoint of the directory or hub model `name`, downloading it once.

    Raises `UserError` if it is unavailable or if its hash differs from `expected_sha256`.
    """
    directory = Path(name) if Path(name).is_dir() else _download_checkpoint(name)
    weight_paths = sorted(directory.glob("model*.safetensors"))
    if not weight_paths:
        raise UserError(f"The encoder '{name}' has no file model.safetensors.")
    sha256 = _hash_files(tuple((path, path.stat().st_mtime_ns) for path in weight_paths))
    if expected_sha256 and sha256 != expected_sha256:
        raise UserError(
            f"The weights of the encoder '{name}' have changed since this model was trained: their "
            f"SHA-256 is {sha256[:12]}, expected {expected_sha256[:12]}. Restore the original "
            "weights, or train a new model."
        )
    return Checkpoint(name, directory, sha256)


def _download_checkpoint(name: str) -> Path:
    """Return the snapshot directory. A cached snapshot is never refreshed from the hub."""
    revision = PINNED_REVISIONS.get(name)
    try:
        cached_paths = [
            huggingface_hub.try_to_load_from_cache(name, file_name, revision=revision)
            for file_name in ("config.json", "model.safetensors")
        ]
        if all(isinstance(path, str) for path in cached_paths):
            return Path(str(cached_paths[0])).parent
        # snapshot_download has no timeout, so an unresponsive hub is detected first.
        timeout = huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT
        huggingface_hub.model_info(name, revision=revision, timeout=timeout)
        return Path(
            huggingface_hub.snapshot_download(
                name, revision=revision, allow_patterns=CHECKPOINT_PATTERNS
            )
        )
    except Exception as error:  # The hub client and its HTTP library share no base class.
        message = (
            f"The encoder '{name}' could not be loaded. Check its name and the connection to "
            "huggingface.co, or download it elsewhere and train with "
        )
        raise UserError(
            f"{message}--set learned.encoder=DIRECTORY.",
            api_message=f"{message}the setting learned.encoder set to its directory.",
        ) from error


@lru_cache(8)
def _hash_files(paths_and_mtimes: tuple[tuple[Path, int], ...]) -> str:
    """The modification times only invalidate the cache."""
    digest = hashlib.sha256()
    for path, _ in paths_and_mtimes:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
