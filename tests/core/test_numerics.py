import jax
import numpy as np
import pytest

from jaxslt._core._numerics import sums_before
from tests.checks import assert_close


@pytest.mark.parametrize("n", [1, 32, 1100])
def test_sums_before_are_those_of_numpy(n):
    values = np.random.default_rng(n).integers(-64, 65, n).astype(np.float32)
    earlier, later = jax.jit(lambda v: (sums_before(v), sums_before(v, reverse=True)))(values)
    assert_close(earlier, np.cumsum(values) - values, rtol=0)
    assert_close(later, values.sum() - np.cumsum(values), rtol=0)
