"""Training for any pytree model: learners, `fit`, populations and checkpoints."""

from gated_jax.training.learner import Learner, State, Sweep, averaged, gradient, matrices, sweep
from gated_jax.training.logs import tensorboard
from gated_jax.training.loop import Result, fit
from gated_jax.training.stepping import member

__all__ = [
    "Learner",
    "Result",
    "State",
    "Sweep",
    "averaged",
    "fit",
    "gradient",
    "matrices",
    "member",
    "sweep",
    "tensorboard",
]
