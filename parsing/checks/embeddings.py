"""Stored photo embeddings. They are keyed by content, so datasets share them."""

from collections.abc import Sequence

import numpy as np
from django.db import connection
from django.db.models import Exists, OuterRef, QuerySet
from numpy.typing import NDArray
from psycopg import Cursor, sql

from datasets.models import Image
from datasets.photo import Photo
from parsing.checks.models import PhotoEmbedding
from parsing.engine.checks.similarity import SIGNATURE_SIDE, compute_signature

EMBEDDING_SIZE = 384
STORED_DTYPE = "<f4"


def store_embedding(sha256: str, photo: Photo) -> None:
    """Compute and store the embedding of `photo`, unless it exists. Only workers may call this."""
    from parsing.engine.learned.embedding import compute_image_embedding

    if not PhotoEmbedding.objects.filter(pk=sha256).exists():
        arrays = compute_image_embedding(photo), compute_signature(photo.pixels)
        vector, signature = (array.astype(STORED_DTYPE).tobytes() for array in arrays)
        row = PhotoEmbedding(sha256=sha256, vector=vector, signature=signature)
        PhotoEmbedding.objects.bulk_create([row], ignore_conflicts=True)


def load_embeddings(photo_hashes: Sequence[str]) -> NDArray[np.float32]:
    """Return (n, `EMBEDDING_SIZE`) embeddings, with a row of zeros for a photo that has none."""
    return _load_column("vector", EMBEDDING_SIZE, photo_hashes)


def load_signatures(photo_hashes: Sequence[str]) -> NDArray[np.float32]:
    return _load_column("signature", SIGNATURE_SIDE**2, photo_hashes)


def get_unembedded_images(dataset_id: int) -> QuerySet[Image]:
    embedding = PhotoEmbedding.objects.filter(pk=OuterRef("sha256"))
    return Image.objects.filter(~Exists(embedding), dataset=dataset_id)


def delete_unreferenced_embeddings() -> None:
    PhotoEmbedding.objects.filter(
        ~Exists(Image.with_deleted.filter(sha256=OuterRef("pk")))
    ).delete()


def _load_column(field: str, size: int, photo_hashes: Sequence[str]) -> NDArray[np.float32]:
    """Use PostgreSQL's binary protocol. The ORM's would send `field` as hexadecimal text."""
    query = sql.SQL("SELECT sha256, {} FROM {} WHERE sha256 = ANY(%b::varchar[])").format(
        sql.Identifier(field), sql.Identifier(PhotoEmbedding._meta.db_table)
    )
    connection.ensure_connection()
    with connection.wrap_database_errors, Cursor(connection.connection) as cursor:
        values = dict(cursor.execute(query, [list(photo_hashes)], binary=True).fetchall())
    rows = b"".join(values.get(sha256, bytes(4 * size)) for sha256 in photo_hashes)
    return np.frombuffer(rows, STORED_DTYPE).reshape(-1, size)
