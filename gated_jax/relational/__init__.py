"""Models of the relation between two inputs, each built on a gate."""

from gated_jax.relational import gae
from gated_jax.relational.measures import probe_accuracy, relative_error

__all__ = ["gae", "probe_accuracy", "relative_error"]
