"""Models with a memory: the neural Turing machine and its tasks, and three networks that answer questions."""

from gated_jax.memory import addressing, memn2n, memnn, ntm, qrn, tasks

__all__ = ["addressing", "memn2n", "memnn", "ntm", "qrn", "tasks"]
