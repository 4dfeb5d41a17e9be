"""Conversions between scenes and the data structures of annotation tools, without any file I/O."""
