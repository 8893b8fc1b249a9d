"""Files: one reader for each format behind `loading.read_shape`, the parts file, datasets, and atomic writes."""
