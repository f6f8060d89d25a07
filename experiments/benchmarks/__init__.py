"""Timings beside peers. Each module's `cases()` checks that both sides compute the same thing, then offers the work."""

TITLES = {
    "gae": "The gated autoencoder",
    "relational": "Other gated models",
    "hopfield": "Associative memories",
    "rbm": "The RBM and DBN",
    "recurrent": "Recurrent networks",
    "memory": "Memory models",
    "command": "The command, from start to finish",
    "scaling": "Overheads and growth",
}
