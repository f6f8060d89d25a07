"""Models of the relation between two inputs, each built on a gate."""

from gated_jax.relational import gae

__all__ = ["gae"]
