"""Geometry on plain arrays. Knows nothing of files, labels or networks."""
