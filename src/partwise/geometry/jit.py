"""Numba compilation with a safe cache on disk, and linear algebra for compiled loops.

A vector is a tuple here, as a small array would cost an allocation.
"""

import math
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from partwise.shape import Floats, Vector
from partwise.version import __version__

_Function = TypeVar("_Function", bound=Callable[..., Any])
Symmetric3 = tuple[float, float, float, float, float, float]  # xx, yy, zz, xy, xz, yz

ZERO3: Vector = (0.0, 0.0, 0.0)
ZERO_SYMMETRIC3: Symmetric3 = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

_uncached: list[Callable[..., Any]] = []


def jit_cached(function: _Function) -> _Function:
    """Compile on first use, and cache on disk if that is safe. Division by zero gives infinity or NaN, as in NumPy."""
    # This names the cache's files. Numba unpickles an earlier version's before it sees that they are stale, and fails
    # if a type's module has gone.
    function.__qualname__ += f"_{__version__}".replace(".", "_")
    if not (cache := _can_cache(function)):
        _uncached.append(function)
    options: Any = {"cache": cache, "nogil": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(error_model="numpy", **options)(function))


def has_jit_cache() -> bool:
    """Whether later runs will find the compiled code on disk."""
    return not _uncached


def jit_inline(function: _Function) -> _Function:
    """As `jit_cached`, for what only other compiled functions call. It compiles sooner, and Python cannot call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.extending.register_jitable(error_model="numpy", **options)(function)


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once, if a function that runs inside is not in the cache and has to be compiled."""

    class Listener(event.Listener):
        has_notified = False

        def on_start(self, event: object) -> None:
            if not self.has_notified:
                self.has_notified = True
                notify()

        def on_end(self, event: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def _can_cache(function: Callable[..., Any]) -> bool:
    """Whether Numba has a folder for it that is writable, and safe to load machine code from."""
    package = Path(function.__code__.co_filename).parent
    has_home = os.path.expanduser("~") != "~"  # noqa: PTH111
    if not has_home and "NUMBA_CACHE_DIR" not in os.environ and not os.access(package, os.W_OK):
        return False  # Numba would make a folder named "~" in the working directory.
    try:
        folder = Path(FunctionCache(function).cache_path)
    except RuntimeError:  # None is writable.
        return False
    # Whoever can write in the package can change its source anyway. Windows has no modes to check.
    return folder.parent == package or os.name == "nt" or _is_private(folder.resolve())


def _is_private(folder: Path) -> bool:
    """Whether only root, this user and their group can write it and each folder above. A sticky /tmp may be above."""
    for path in folder, *folder.parents:
        status = path.stat()
        is_sticky = path != folder and status.st_mode & stat.S_ISVTX
        others = stat.S_IWOTH | (stat.S_IWGRP if status.st_gid != os.getegid() else 0)
        if status.st_uid not in (0, os.geteuid()) or (status.st_mode & others and not is_sticky):
            return False
    return True


@jit_inline
def get_row3(rows: Floats, index: int) -> Vector:
    return rows[index, 0], rows[index, 1], rows[index, 2]


@jit_inline
def set_row3(rows: Floats, index: int, a: Vector) -> None:
    rows[index, 0], rows[index, 1], rows[index, 2] = a


@jit_inline
def sub3(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@jit_inline
def scale3(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@jit_inline
def axpy3(a: Vector, along: Vector, factor: float) -> Vector:
    return a[0] + along[0] * factor, a[1] + along[1] * factor, a[2] + along[2] * factor


@jit_inline
def dot3(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit_inline
def cross3(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit_inline
def unit3(a: Vector) -> Vector:
    """The vector scaled to unit length. Zero stays zero."""
    return scale3(a, 1 / math.sqrt(dot3(a, a) + 1e-300))


@jit_inline
def orthonormal_basis(axis: Vector) -> tuple[Vector, Vector]:
    """Two unit vectors that make a right-handed frame with a unit `axis`."""
    first = unit3(cross3(axis, (1.0, 0.0, 0.0) if abs(axis[0]) < 0.6 else (0.0, 1.0, 0.0)))
    return first, cross3(axis, first)


@jit_inline
def add_outer3(sums: Symmetric3, a: Vector, weight: float) -> Symmetric3:
    """`sums` plus the weighted outer product of `a` with itself."""
    (xx, yy, zz, xy, xz, yz), (x, y, z) = sums, scale3(a, weight)
    return xx + x * a[0], yy + y * a[1], zz + z * a[2], xy + x * a[1], xz + x * a[2], yz + y * a[2]


@jit_cached
def smallest_eigenvector(sums: Symmetric3) -> Vector:
    """The unit eigenvector of the smallest eigenvalue, by Cardano's formula. LAPACK takes fifty times as long."""
    xx, yy, zz, xy, xz, yz = sums
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    radius = math.sqrt((xx * xx + yy * yy + zz * zz) / 6 + (xy * xy + xz * xz + yz * yz) / 3)
    cosine = dot3((xx, xy, xz), cross3((xy, yy, yz), (xz, yz, zz))) / (2 * radius**3 + 1e-300)
    smallest = 2 * radius * math.cos((math.acos(min(1.0, max(-1.0, cosine))) + 2 * math.pi) / 3)
    a, b, c = (xx - smallest, xy, xz), (xy, yy - smallest, yz), (xz, yz, zz - smallest)
    best = ZERO3
    for candidate in (cross3(a, b), cross3(a, c), cross3(b, c)):
        best = candidate if dot3(candidate, candidate) > dot3(best, best) else best
    return unit3(best) if dot3(best, best) > 1e-280 else (0.0, 0.0, 1.0)


@jit_cached
def cholesky_solve(matrix: Floats, rhs: Floats, size: int) -> None:
    """Solve the first `size` rows in place in `rhs`, by Cholesky on the lower half of a positive definite matrix."""
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            # An unknown that the data leave free is held at zero.
            matrix[i, j] = rest / matrix[j, j] if j < i else math.sqrt(rest) if rest > 1e-14 * matrix[i, i] else 1e30
        for k in range(i):
            rhs[i] -= matrix[i, k] * rhs[k]
        rhs[i] /= matrix[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            rhs[i] -= matrix[k, i] * rhs[k]
        rhs[i] /= matrix[i, i]
