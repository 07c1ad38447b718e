"""The device beside CPU float64, and speeds that may differ on an accelerator."""

import functools
import importlib.util
from collections.abc import Callable

import jax
import numpy as np

import jaxslt as slt
from benchmarks._harness import Result, race, require
from benchmarks.complexity import KEY, normal_data, within_sampling_error
from jaxslt import classes, kernels, learners
from jaxslt._core import _sign_products


def against_float64(quick: bool) -> Result:
    """The same key on the default device, and on the CPU with 64-bit types."""
    x = normal_data(600 if quick else 8192, 32)
    y = np.where(x[:, 0] > 0, 1, -1)

    def complexity(cls: classes.FunctionClass) -> float:
        return float(slt.rademacher(cls, x, key=KEY, draws=128).value)

    jobs = {
        "l2 ball": lambda: complexity(classes.LinearBall()),
        "RBF ball": lambda: complexity(classes.KernelBall(kernels.RBF(1 / 32))),
        "stumps": lambda: complexity(classes.Stumps()),
        "Pegasos": lambda: float(slt.run_online(learners.Pegasos(0.1), x, y).losses.mean()),
    }
    errors = {}
    for name, job in jobs.items():
        with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
            expected = job()
        errors[f"{name}, relative error"] = abs(job() / expected - 1)
    require(max(errors.values()) < 1e-4, f"the device differs from float64: {errors}")
    return Result(job="the device beside CPU float64", figures=errors)


def tables_beside_product(quick: bool) -> Result:
    """Looking up signed sums was tuned on a CPU. A speed-up below 1 says that it loses here."""
    tiles = 2 if quick else 128
    rows = jax.device_put(normal_data(tiles * 1024, 128).reshape(tiles, 1024, 128))
    words = jax.random.bits(KEY, (tiles, 1024, 32), np.uint32)

    def by(method: Callable[..., jax.Array]) -> Callable[[], jax.Array]:
        def total(words: jax.Array, rows: jax.Array) -> jax.Array:
            start = jax.numpy.zeros((1024, 128))
            return jax.lax.scan(
                lambda sums, tile: (sums + method(*tile), None), start, (words, rows)
            )[0]

        return functools.partial(jax.jit(total), words, rows)

    return race(
        f"signed sums by tables, n={tiles * 1024}, d=128, 1024 draws",
        by(_sign_products._by_tables),
        {"a matrix product": by(_sign_products._by_product)},
        agree=lambda ours, theirs: np.allclose(ours, theirs, atol=0.01),
    )


def rbf_ball_beside_pytorch(quick: bool) -> Result | None:
    if importlib.util.find_spec("torch") is None:
        return None
    import torch

    on_gpu = jax.default_backend() == "gpu"
    require(torch.cuda.is_available() or not on_gpu, "PyTorch cannot see the GPU that JAX uses")
    n, tile = (1024, 512) if quick else (1_000_000, 8192) if on_gpu else (16384, 1024)
    x, draws, gamma = normal_data(n, 64), 1024, 1 / 64

    def tiled() -> np.ndarray:
        points = torch.from_numpy(x).to("cuda" if on_gpu else "cpu")
        signs = 2.0 * torch.randint(2, (n, draws), device=points.device, dtype=torch.int8) - 1
        norms = gamma * (points * points).sum(1, keepdim=True)
        ones = torch.ones_like(norms)
        left = torch.hstack([2 * gamma * points, -norms, ones])
        right = torch.hstack([points, ones, -norms])
        squares = torch.zeros(draws, device=points.device)
        for i in range(0, n, tile):
            for j in range(0, i + 1, tile):
                block = (left[i : i + tile] @ right[j : j + tile].T).exp_()
                part = ((block @ signs[j : j + tile]) * signs[i : i + tile]).sum(0)
                squares += part if i == j else 2 * part
        return (squares.sqrt() / n).cpu().numpy()

    ball = classes.KernelBall(kernels.RBF(gamma))
    return race(
        f"RBF ball, n={n}, d=64, {draws} draws",
        lambda: slt.rademacher(ball, x, key=KEY, draws=draws),
        {"tiled PyTorch": tiled},
        agree=within_sampling_error,
        flops=1.0 * n * n * (64 + draws),
        rounds=2,
    )


JOBS = [against_float64, tables_beside_product, rbf_ball_beside_pytorch]
