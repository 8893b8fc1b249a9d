"""Writers for a shape and its parts, one module a format. `formats` lists them."""
