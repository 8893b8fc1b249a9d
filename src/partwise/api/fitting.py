"""`fit`."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from numbers import Real
from os import PathLike

from partwise import defaults
from partwise.api.inputs import Mesh, as_shape
from partwise.api.splitting import NetworkSource
from partwise.errors import PartwiseError, blaming
from partwise.parts import Parts
from partwise.shape import Shape


def fit(
    shape: Mesh,
    *,
    tolerance: float | None = None,
    snap: bool = True,
    method: str | None = None,
    model: "NetworkSource | None" = None,
) -> Parts:
    """Find the planes, cylinders, cones, spheres and tori of a mesh or a cloud. Each part has a `primitive`.

    Args:
        shape: as for `split`, in any pose and units.
        tolerance: how far a point may lie from its surface, in the shape's units. By default it is estimated.
        snap: make parallel, square, coaxial, coplanar and equal what is so within the residuals.
        method: "geometry"; "network", for the point network's segments alone; or "both", to start from those.
        model: a point network from `train`, or the path of its file. The default method is then "both".
    """
    read = as_shape(shape)
    fitter = load_fitter(tolerance, snap, method, model)
    with blaming(shape) if isinstance(shape, str | PathLike) else nullcontext():
        return fitter(read)


def load_fitter(
    tolerance: float | None, snap: bool, method: str | None, model: "NetworkSource | None"
) -> Callable[[Shape], Parts]:
    """A point network is read now, so that a bad model is refused once and not for every file."""
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise PartwiseError(f"the tolerance must be a length above 0, not {tolerance!r}")
    if method not in (None, *defaults.GEOMETRIC_METHODS):
        raise PartwiseError(f"there is no method {method!r}, only {', '.join(defaults.GEOMETRIC_METHODS)}")
    if method == "geometry" and model is not None:
        raise PartwiseError("a model is a point network, so its method is `network` or `both`, not `geometry`")
    from partwise.fitting.fitter import Method, fit_shape  # Here, so that only a fit waits for Numba.

    chosen = Method()
    if method in ("network", "both") or model is not None:
        from partwise.fitting.point_fit import load_fit_network, network_method  # And only these for PyTorch.

        chosen = network_method(load_fit_network(model), is_alone=method == "network")
    return partial(fit_shape, method=chosen, tolerance=tolerance and float(tolerance), snap=snap)
