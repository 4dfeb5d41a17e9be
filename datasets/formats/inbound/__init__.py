"""Import logic shared by all formats: photo matching, splits, transforms, occlusion order."""
