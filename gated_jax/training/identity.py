"""What tells whether a call of `fit` goes on with a saved run, or is another one."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import flax
import jax
import numpy as np
import optax
from jax.extend.core import Literal

import gated_jax
from gated_jax._kernels import bfloat16_is_fast
from gated_jax._types import Json, Tree, to_host
from gated_jax.training.batches import Source, is_loader
from gated_jax.training.checksum import checksum
from gated_jax.training.learner import State
from gated_jax.training.stepping import Stepper
from gated_jax.training.structure import first_difference

_WORDS = {
    "key": "the random key's checksum",
    "sweep": "the sweep's checksum",
    "batch_size": "batch size",
    "data": "the data's checksum",
    "batches": "the checksum of the data's list of batches",
}
_ROUNDING = 1e-5  # of an array's norm: another processor may compute the same weights or constants this differently
_VALUES_AT_ONCE = 2**20


def inputs_of(stepper: Stepper, data: Any, batch_size: int | None) -> Json:
    """What must be exactly the same. A loader or a function has nothing to sum."""
    return {
        "key": checksum(stepper.key),
        "sweep": checksum(stepper.values),
        "same_batches": stepper.same_batches or None,
        "batch_size": batch_size,
        "data": checksum(data if batch_size and not is_loader(data) else None, as_on_device=True),
        "batches": checksum(data, as_on_device=True) if isinstance(data, list) and not batch_size else None,
    }


def start_of(stepper: Stepper, source: Source, data: Any, params: Tree, state: State) -> Json:
    """The first weights, and the learner as its trace shows it. These can be compared only in the same `context`."""
    batch = source.shapes()
    programs = [] if batch is None else stepper.traced(params, state, batch)
    if callable(data):
        programs.append((jax.make_jaxpr(data)(jax.random.key(0)), len(jax.tree.leaves(batch))))
    constants: dict[tuple[float, float], int] = {}
    operations = [word for program in programs for word in _operations(*program, constants)]
    versions = [package.__version__ for package in (gated_jax, jax, flax, optax)]
    return {
        "context": [*versions, jax.default_backend(), bfloat16_is_fast()],
        # A loader's first batch may rightly have another shape each time, and the trace then differs too.
        "loaded": str([(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(batch)]) if is_loader(data) else None,
        "weights": [*map(_summary, jax.tree.leaves(params))],
        "operations": zlib.crc32(repr(operations).encode()),
        "constants": [*constants],
    }


def difference(saved: Json, given: Json, params: Tree, trained: Sequence[Tree]) -> str | None:
    """Says how a call differs from a saved run. Its `params` may be the run's first weights, or `trained` ones."""
    if found := first_difference(saved["given"], given["given"]):
        return found
    for name, value in saved["inputs"].items():
        if found := first_difference(value, given["inputs"][name], (_WORDS.get(name, name),)):
            return found
    old, new = saved["start"], given["start"]
    if old is None or old["context"] != new["context"]:
        return None
    if _unlike(old["weights"], new["weights"]) and checksum(params, as_on_device=True) not in map(checksum, trained):
        return "it began from other initial weights than these `params`"
    if old["loaded"] != new["loaded"]:
        return None
    if old["operations"] != new["operations"]:
        return "its learner had another loss, optimizer or setting"
    if changed := _unlike(old["constants"], new["constants"]):
        sizes = " and is now ".join(f"{norm:.6g}" for norm, _ in changed)
        return f"a constant in its learner, such as the learning rate, had the size {sizes}"
    return None


def _unlike(old: Sequence, new: Sequence) -> tuple | None:
    """The first pair of summaries that differ by more than rounding."""
    pairs = zip(old, new, strict=False)
    return next(((a, b) for a, b in pairs if np.abs(np.subtract(a, b)).max() > _ROUNDING * max(a[0], b[0])), None)


def _summary(leaf: Any) -> tuple[float, float]:
    """An array's norm, and its product with a fixed random vector."""
    values, stream, squares, product = to_host(leaf).ravel(), np.random.RandomState(0), 0.0, 0.0
    for first in range(0, len(values), _VALUES_AT_ONCE):
        piece = values[first : first + _VALUES_AT_ONCE].real.astype(float)
        piece = np.where(np.abs(piece) < 1e150, piece, 0)  # JSON has no NaN or infinity
        squares, product = squares + piece @ piece, product + piece @ stream.uniform(-1, 1, len(piece))
    return float(np.sqrt(squares)), float(product)


def _operations(program: Any, wanted: int | None, constants: dict[tuple[float, float], int]) -> Iterator[Any]:
    """What leads to the first `wanted` results of a jaxpr, last first. Each constant is numbered in `constants`."""
    jaxpr = getattr(program, "jaxpr", program)
    closed = dict(zip(jaxpr.constvars, getattr(program, "consts", ()), strict=False))
    numbers = {variable: number for number, variable in enumerate(jaxpr.invars)}

    def name(variable: Any) -> Any:
        if not isinstance(variable, Literal) and variable not in closed:
            return numbers.setdefault(variable, len(numbers))
        value = variable.val if isinstance(variable, Literal) else closed[variable]
        return "constant", constants.setdefault(_summary(value), len(constants))

    yield from map(name, jaxpr.outvars[:wanted])
    for equation in reversed(jaxpr.eqns):
        if any(variable in numbers for variable in equation.outvars):
            yield equation.primitive.name, [*map(numbers.get, equation.outvars)], [*map(name, equation.invars)]
            for option in jax.tree.leaves(equation.params):
                if hasattr(option, "eqns"):
                    yield from _operations(option, None, constants)
                elif type(option) in (int, float):
                    yield option
