"""The multiplicative RNN, two networks to compare it with, and their use on text."""

from gated_jax.recurrent import tasks
from gated_jax.recurrent.networks import MLSTM, MRNN, RNN, Recurrent, mlstm, mrnn, rnn
from gated_jax.recurrent.optimizer import muon
from gated_jax.recurrent.sequences import Pass, cost, forward, loss, run, step, truncated
from gated_jax.recurrent.text import bits, generate

__all__ = [
    "MLSTM",
    "MRNN",
    "RNN",
    "Pass",
    "Recurrent",
    "bits",
    "cost",
    "forward",
    "generate",
    "loss",
    "mlstm",
    "mrnn",
    "muon",
    "rnn",
    "run",
    "step",
    "tasks",
    "truncated",
]
