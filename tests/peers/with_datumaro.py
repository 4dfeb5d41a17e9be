"""Usage: with_datumaro.py DIRECTORY FORMAT

Load a collection and rasterise its masks. Print the duration and each object's label and area.
"""

import json
import sys
import time

import datumaro
from pycocotools import mask as coco_mask


def compute_area(annotation, image_size):
    if annotation.type == datumaro.AnnotationType.mask:
        return int(annotation.image.sum())
    polygon = list(map(float, annotation.points))
    return int(coco_mask.decode(coco_mask.frPyObjects([polygon], *image_size)).sum())


start_time = time.perf_counter()
dataset = datumaro.Dataset.import_from(*sys.argv[1:])
labels = dataset.categories()[datumaro.AnnotationType.label]
objects_by_image = {
    item.id.rpartition("/")[2]: [
        [labels[annotation.label].name, compute_area(annotation, item.media.size)]
        for annotation in item.annotations
    ]
    for item in dataset
}
print(json.dumps({"seconds": time.perf_counter() - start_time, "images": objects_by_image}))
