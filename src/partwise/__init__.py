"""Split a 3D mesh or point cloud into parts, name them, fit CAD surfaces, find joints, and learn new objects.

The public names are listed in `__init__.pyi`. Each loads on first use, so that importing this package is quick.
"""

import lazy_loader

from partwise import defaults  # noqa: F401  # It notes the working folder.

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
