"""Timings beside peers. Each module's `cases()` checks that both sides compute the same thing, then offers the work."""

NAMES = ("gae", "hopfield", "rbm", "recurrent", "memory")
