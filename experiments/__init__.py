"""Replications, one script a paper. Each has a `Settings` dataclass, a `QUICK` instance of it, and `run(settings)`."""

NAMES = (
    "memisevic",
    "droniou",
    "gae_defaults",
    "hopfield_capacity",
    "encoders",
    "rbm_mnist",
    "rbm_defaults",
    "dbn_mnist",
)
