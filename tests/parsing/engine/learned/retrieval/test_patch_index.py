import numpy as np

from parsing.engine.learned.retrieval.patch_index import PatchIndex


def test_retrieve_images_sorts_by_similarity_and_excludes_query():
    class_tokens = np.float32([[0, 1], [1, 0], [0.8, 0.6]])
    embeddings, labels = np.zeros((3, 1, 1), np.int8), np.zeros((3, 1))
    index = PatchIndex(np.int32([7, 8, 9]), class_tokens, embeddings, labels)
    assert index.retrieve_images(class_tokens[1], excluded_image_index=None).tolist() == [1, 2, 0]
    assert index.retrieve_images(class_tokens[1], excluded_image_index=8).tolist() == [2, 0]
