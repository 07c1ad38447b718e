"""Products of packed signs with a matrix."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxslt._core._numerics import exact_dot, float_dtype

WORD = 32
_GROUP = 4
# Where looking up sums beats a matrix product: enough draws to repay building the tables, and
# rows long enough to vectorise but short enough for a word's tables to stay in the cache.
_LEAST_DRAWS = 768
_LEAST_ROWS = 512
_WIDTHS = range(32, 257)


def unpacked(words: Array) -> Array:
    """Floats of shape (draws, 32 * words), lowest bit first; a set bit is +1."""
    # On a CPU, looking up eight signs at once vectorises; shifting out each bit does not.
    signs = _look_up(_sign_vectors(8), lax.bitcast_convert_type(words, jnp.uint8))
    return signs.reshape(len(words), -1)


def signed_sums(words: Array, matrix: Array) -> Array:
    """sum_i sign_i * matrix[i], for each draw's row of `words`."""
    rows, width = matrix.shape
    if len(words) >= _LEAST_DRAWS and rows >= _LEAST_ROWS and rows % WORD == 0 and width in _WIDTHS:
        return _by_tables(words, matrix)
    return _by_product(words, matrix)


def _by_product(words: Array, matrix: Array) -> Array:
    return exact_dot(unpacked(words)[:, : len(matrix)], matrix)


@jax.custom_jvp
def _by_tables(words: Array, matrix: Array) -> Array:
    """Four rows have only 16 signed sums, so a draw adds one of them where it would add four."""
    width, signs = matrix.shape[1], _sign_vectors(_GROUP)
    # Reshaping the rows, and not the tables, keeps the loop that fills them vectorised.
    groups = matrix.reshape(-1, WORD // _GROUP, _GROUP, 1, width)
    terms = [signs[None, None, :, i, None] * groups[:, :, i] for i in range(_GROUP)]
    tables = sum(terms[1:], terms[0])

    def add_word(total: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        word, sums = step[0], step[1].reshape(-1, width)
        for group in range(WORD // _GROUP):
            choice = (word >> group * _GROUP) % len(signs)
            total += _look_up(sums, group * len(signs) + choice)
        return total, None

    return lax.scan(add_word, jnp.zeros((len(words), width), matrix.dtype), (words.T, tables))[0]


# The transpose of a look-up is a scatter, which is far slower than the product.
_by_tables.defjvps(None, lambda tangent, _, words, matrix: _by_product(words, tangent))


def _sign_vectors(length: int) -> Array:
    """Row k is k in binary, as signs."""
    bits = np.arange(2**length)[:, None] >> np.arange(length) & 1
    return jnp.asarray(2 * bits - 1, float_dtype())


def _look_up(table: Array, indices: Array) -> Array:
    return table.at[indices].get(mode="promise_in_bounds")
