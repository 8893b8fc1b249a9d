"""`fit`: the CAD surfaces of a part."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real

from partwise import defaults
from partwise.api.inputs import Mesh
from partwise.api.tasks import NetworkSource, chosen_method, refusing_loose_faces, run_task
from partwise.errors import PartwiseError
from partwise.parts import Parts
from partwise.shape import Shape


@refusing_loose_faces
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
    return run_task(load_fitter(tolerance, snap, method, model), shape)


def load_fitter(
    tolerance: float | None, snap: bool, method: str | None, model: "NetworkSource | None"
) -> Callable[[Shape], Parts]:
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise PartwiseError(f"the tolerance must be a length above 0, not {tolerance!r}")
    method = chosen_method(method, model, defaults.GEOMETRIC_METHODS, with_model="both")
    from partwise.fitting.fitter import Method, fit_shape  # Here, so that only a fit waits for Numba.

    chosen = Method()
    if method != "geometry":
        from partwise.fitting.point_fit import load_fit_network, network_method  # And only these for PyTorch.

        chosen = network_method(load_fit_network(model), is_alone=method == "network")
    return partial(fit_shape, method=chosen, tolerance=tolerance and float(tolerance), snap=snap)
