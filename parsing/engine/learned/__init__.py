"""Evidence source of the `default` preset: a frozen DINOv2 encoder with small trainable heads.

`grids` defines the coordinate systems, and `serialization` the keys of a model file.
"""
