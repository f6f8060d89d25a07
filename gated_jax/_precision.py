"""Float32 products for what goes into a likelihood, which a TPU would otherwise round to bfloat16."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

in_training_step = jax.make_user_context(False)


def precise(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Takes a function's products in float32, except within a loss that is being descended, which keeps its own."""

    @functools.wraps(function)
    def wrapped(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        if in_training_step.value:
            return function(*arguments, **options)
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **options)

    return wrapped
