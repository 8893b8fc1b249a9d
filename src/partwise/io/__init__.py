"""Files in: one reader a format, behind `meshes`; the `parts_file`; and folders of `examples`."""
