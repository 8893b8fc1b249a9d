"""Files in: one reader a format, the parts file, and folders of examples."""
