"""Balls in a reproducing kernel Hilbert space."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxslt._core._numerics import (
    ceil_div,
    exact_dot,
    float_dtype,
    nan_unless,
    pad_rows,
    safe_sqrt,
    to_float,
)
from jaxslt._core._validation import Data, as_data, as_matrix, check_positive, namespace
from jaxslt._core._weights import Weights
from jaxslt.classes._base import BuiltIn
from jaxslt.classes._linear_ball import LinearBall
from jaxslt.classes._measurement import Measurement
from jaxslt.classes._quadratic import unit_ball_measurement
from jaxslt.classes._restriction import Layout, Restriction, tile_size
from jaxslt.classes._scaling import with_radius
from jaxslt.kernels import Kernel, Linear, Precomputed
from jaxslt.kernels._base import split_into_tiles
from jaxslt.kernels._custom import as_kernel
from jaxslt.kernels._gram_checks import check_gram

_FEW_TILES = 4


class KernelBall(BuiltIn):
    """Functions of norm at most `radius` in the Hilbert space of `kernel`.

    The supremum is radius * sqrt(w'Kw). K is computed a tile at a time and never stored.
    `kernel` may also be a plain JAX function of two points.

    >>> ball = slt.classes.KernelBall(slt.kernels.RBF(gamma=1.0), radius=2.0)
    >>> float(ball.supremum(np.zeros((3, 2)), [1.0, 1.0, 1.0]))
    6.0
    """

    kernel: Any
    radius: ArrayLike = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", as_kernel(self.kernel))
        check_positive("radius", self.radius, allow_zero=True)

    def value_range(self, x: Any) -> tuple[ArrayLike, ArrayLike]:
        given = isinstance(self.kernel, Precomputed)
        diagonal = jnp.diagonal(_as_gram(x)) if given else self.kernel.diagonal(x)
        reach = self.radius * safe_sqrt(diagonal)
        return -reach, reach

    def _largest_value(self) -> ArrayLike | None:
        bound = self.kernel.diagonal_bound
        return None if bound is None else self.radius * math.sqrt(bound)

    def _subsample(self, x: Data, rows: Any) -> Data:
        return x[rows][:, rows] if isinstance(self.kernel, Precomputed) else x[rows]

    def _restrict(self, x: Any) -> Restriction:
        if type(self.kernel) is Linear:
            return LinearBall(self.radius)._restrict(x)
        if isinstance(self.kernel, Precomputed):
            return with_radius(_stored_ball(_as_gram(x)), self.radius)
        rows = as_matrix("x", x)
        points = self.kernel._encode(rows, self.kernel._origin(rows))
        self.kernel._check_definite(points)
        return with_radius(_computed_ball(self.kernel, points), self.radius)


def _as_gram(x: Any) -> Data:
    gram = as_data("The Gram matrix x", x)
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1]:
        raise ValueError(f"The Gram matrix x must be square, but has shape {gram.shape}.")
    return to_float("x", gram)


def _tiling(n: int) -> tuple[int, int]:
    """Rows in a tile, and tiles along one side of the Gram matrix."""
    size = tile_size(n, least=512 if n < 2**15 else 1024)
    return size, ceil_div(n, size)


class _UnitBall(Restriction):
    """Adds up w'Kw over the tiles of K's lower triangle, in multiples of K's largest entry."""

    diagonal: Array
    unit: Array

    def block(self, i: Array, j: Array) -> Array:
        raise NotImplementedError

    def flops_per_entry(self) -> float:
        return 10.0

    @property
    def layout(self) -> Layout:
        size, count = _tiling(self.n)
        return Layout(
            rows=size * count,
            tiles=count * (count + 1) // 2,
            split="tiles",
            bytes_per_draw=4 * size * float_dtype().itemsize,
            flops_per_draw=2.0 * size * size,
            flops_per_tile=self.flops_per_entry() * size * size,
        )

    def part(self, weights: Weights, tile: Array) -> tuple[Array, Array]:
        size, count = _tiling(self.n)
        # Walking the wrapped diagonals meets each unordered pair of tiles once.
        one, other = tile % count, (tile + tile // count) % count
        i, j = jnp.maximum(one, other), jnp.minimum(one, other)
        left, right = weights.rows(i * size, size), weights.rows(j * size, size)
        block = self.block(i, j)

        def add_up(entries: Array, on_diagonal: Any = 0.0) -> tuple[Array, Array]:
            squares = jnp.sum((2 * exact_dot(left, entries) + on_diagonal) * right, axis=1)
            return squares, 2 * jnp.sum(entries * entries)

        def below_the_diagonal() -> tuple[Array, Array]:
            row, column = i * size + jnp.arange(size)[:, None], j * size + jnp.arange(size)[None]
            below = jnp.where((column < row) & (row < self.n), block * (1 / self.unit), 0)
            diagonal = lax.dynamic_slice_in_dim(self.diagonal, i * size, size) / self.unit
            return add_up(below, jnp.where(i == j, diagonal, 0)[None] * left)

        if count < _FEW_TILES:
            return below_the_diagonal()
        # Most tiles need neither mask nor scaling, which would cost a pass over them.
        is_plain = (i != j) & ((i + 1) * size <= self.n) & (self.unit == 1)
        return lax.cond(is_plain, lambda: add_up(block), below_the_diagonal)

    def finish(self, total: tuple[Array, Array], *, signs: bool) -> Measurement:
        squares, off_diagonal = total
        diagonal = self.diagonal / self.unit
        trace = diagonal.sum()
        noise = 4 * jnp.finfo(trace.dtype).eps * trace
        if signs:
            # Only a kernel that is not positive semidefinite comes out clearly negative.
            squares = nan_unless(squares >= -0.01 * trace, squares)
            # Where w'Kw is zero, as with repeated rows, the root would magnify its rounding.
            squares = jnp.where(squares <= noise, 0, squares)
        return unit_ball_measurement(
            squares,
            trace=trace,
            top_eigenvalue=safe_sqrt(off_diagonal + jnp.sum(diagonal**2)),
            off_diagonal=off_diagonal,
            signs=signs,
            rounding=safe_sqrt(noise),
        ).scaled(jnp.sqrt(self.unit))


class _ComputedBall(_UnitBall):
    kernel: Kernel
    points: Array

    def flops_per_entry(self) -> float:
        return 100.0 + 10 * self.points.shape[-1]

    def block(self, i: Array, j: Array) -> Array:
        # XLA would fuse two slices into their consumers, which then do not vectorise on a CPU.
        return self.kernel._block(*self.points[jnp.stack([i, j])])


class _StoredBall(_UnitBall):
    gram: Array

    def block(self, i: Array, j: Array) -> Array:
        size, _ = _tiling(self.n)
        below = lax.dynamic_slice(self.gram, (i * size, j * size), (size, size))
        above = lax.dynamic_slice(self.gram, (j * size, i * size), (size, size))
        return below / 2 + above.T / 2


@jax.jit
def _computed_ball(kernel: Kernel, points: Array) -> Restriction:
    tiles = split_into_tiles(points, _tiling(len(points))[0])
    return _ComputedBall(*_from_diagonal(kernel._diagonal(points)), kernel, tiles)


def _stored_ball(gram: Data) -> Restriction:
    check_gram("The Gram matrix x", gram)
    n, diagonal, unit = _from_diagonal(jnp.asarray(gram.diagonal()))
    return _StoredBall(n, diagonal, unit, namespace(gram).pad(gram, (0, len(diagonal) - n)))


def _from_diagonal(diagonal: Array) -> tuple[int, Array, Array]:
    n, largest = len(diagonal), lax.stop_gradient(diagonal.max())
    unit = nan_unless(jnp.isfinite(largest), jnp.where(largest > 0, largest, 1))
    return n, pad_rows(jnp.maximum(diagonal, 0), math.prod(_tiling(n))), unit
