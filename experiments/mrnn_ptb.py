"""The multiplicative RNN on Penn Treebank characters (Sutskever, Martens and Hinton 2011; Mikolov et al. 2012).

Each network is scored on the whole test text, from one seed and one run. Training is truncated back-propagation over 50
characters on 96 streams, by `recurrent.muon` at a learning rate that falls linearly to zero. The rate and the decay
were extrapolated from shorter runs on the validation text, and not tuned at this size. The two small networks share
them, and have about as many weights as each other.

The published result on this corpus is by Hessian-free, which is far too slow on two cores for a network of this size:
the next section has it on a smaller one.
"""

import dataclasses

import jax
import optax

from experiments import common, parallel
from experiments.outcome import PUBLISHED, Outcome
from gated_jax import data, recurrent

NEEDS_DATA = True
STREAMS, LENGTH = 96, 50


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    hidden: int = 640
    steps: int = 9000
    small_hidden: int = 175
    small_steps: int = 1200
    rate: float = 0.015
    decay: float = 0.075
    validate: bool = True


QUICK = Settings(hidden=60, steps=60, small_hidden=55, small_steps=60)
FULL = Settings(hidden=1024, steps=16_000, small_hidden=350, small_steps=8_000, rate=0.01, decay=0.1)


def train(settings: Settings, text: data.Text, model: recurrent.Recurrent, steps: int) -> recurrent.Recurrent:
    warming, cooling = optax.linear_schedule(0, settings.rate, 50), optax.linear_schedule(settings.rate, 0, steps - 50)
    optimizer = recurrent.muon(optax.join_schedules([warming, cooling], [50]), weight_decay=settings.decay)
    learner = recurrent.truncated(optimizer, streams=STREAMS, length=LENGTH)
    return common.fit(settings.seed, learner, model, data.streams(text.symbols, STREAMS), steps, STREAMS)


def run(settings: Settings) -> Outcome:
    text, key = data.penn_treebank("train"), jax.random.key(settings.seed)
    held_out = data.penn_treebank("valid" if settings.validate else "test").in_alphabet(text.alphabet).symbols
    symbols = len(text.alphabet)

    def row(job: tuple) -> dict[str, float]:
        build, hidden, steps = job
        model = train(settings, text, build(key, (symbols, hidden, symbols)), steps)
        return {"Hidden units": hidden, "Weights": common.weights(model), "Measured": recurrent.bits(model, held_out)}

    large = row((recurrent.mrnn, settings.hidden, settings.steps))
    hidden, steps, elsewhere = settings.small_hidden, settings.small_steps, f"{PUBLISHED}, on another corpus"
    small, plain = parallel.each(row, [(recurrent.mrnn, hidden, steps), (recurrent.rnn, round(1.45 * hidden), steps)])
    rows = {
        "mRNN": large | {PUBLISHED: 1.41},
        "Small mRNN": small | {elsewhere: 1.56},
        "Small RNN": plain | {elsewhere: 1.65},
    }
    return Outcome({"Test bits per character": rows})
