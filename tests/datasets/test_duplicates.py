import io
from itertools import combinations

from PIL import Image, ImageEnhance

from datasets.duplicates import MAX_HAMMING_DISTANCE, compute_perceptual_hash
from datasets.generated.street import generate


def hash_image(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=70)
    return compute_perceptual_hash(buffer.getvalue())


def test_perceptual_hash_matches_variants_of_a_photo_and_no_other_photo():
    images = [Image.fromarray(generate(seed, (96, 160))[0]) for seed in range(8)]
    hashes = list(map(hash_image, images))
    for image, original_hash in zip(images, hashes, strict=True):
        variant = ImageEnhance.Brightness(image.resize((120, 72))).enhance(0.8)
        assert (hash_image(variant) ^ original_hash).bit_count() <= MAX_HAMMING_DISTANCE
    distances = [(first ^ second).bit_count() for first, second in combinations(hashes, 2)]
    assert min(distances) > MAX_HAMMING_DISTANCE
    assert hash_image(Image.new("RGB", (40, 30), "red")) is None
