"""Usage: with_ultralytics.py DATA_YAML OUTPUT_JSON

Check and load a segmentation dataset. Write the class of each segment, by image file name.
"""

import json
import sys
from pathlib import Path

from ultralytics.data import utils
from ultralytics.data.dataset import YOLODataset

utils.check_font = lambda font: None  # The check would download a font for plots.
data = utils.check_det_dataset(sys.argv[1], autodownload=False)
names_by_image = {
    Path(label["im_file"]).name: [
        data["names"][int(row[0])] for row, _ in zip(label["cls"], label["segments"], strict=True)
    ]
    for split in ("train", "val")
    for label in YOLODataset(data[split], data=data, task="segment", augment=False).labels
}
Path(sys.argv[2]).write_text(json.dumps(names_by_image))
