"""CVAT, through the optional `cvat-sdk`."""
