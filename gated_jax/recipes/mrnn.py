"""The character model's recipe."""

import functools
import math
import warnings
from pathlib import Path

import jax
import numpy as np
import optax

from gated_jax import optim, recurrent, training
from gated_jax._types import Key
from gated_jax.data import Text, as_text, read_text, streams, windows
from gated_jax.data.text import CODE_POINTS
from gated_jax.errors import InputError
from gated_jax.recipes.recipe import (
    Arrays,
    Json,
    Plan,
    Trained,
    adamw,
    given_or_builtin,
    open_ended_decay,
    with_defaults,
)
from gated_jax.recipes.settings import Mrnn

SELECT_BY = "loss"

_MOST_HELD_OUT = 500_000
_WATCHED = 8_000
_MOST_SAMPLED = 10_000_000


def datasets(settings: Mrnn) -> tuple[Arrays, Arrays]:
    return given_or_builtin(settings, builtin, read, split)


def builtin() -> tuple[Arrays, Arrays]:
    """The language reference that comes with Python."""
    from pydoc_data.topics import topics

    paragraphs = dict.fromkeys("\n".join(topics.values()).split("\n\n"))  # topics repeat each other
    return split(_arrays(as_text("\n\n".join(paragraphs))))


def read(path: Path) -> Arrays:
    if not len((text := read_text(path)).symbols):
        raise InputError(f"{path} is empty")
    return _arrays(text)


def split(data: Arrays) -> tuple[Arrays, Arrays]:
    """Holds out the last tenth."""
    train, test = np.split(data["text"], [-np.clip(len(data["text"]) // 10, 1, _MOST_HELD_OUT)])
    return data | {"text": train}, data | {"text": test}


def prepare(settings: Mrnn, train: Arrays) -> tuple[Mrnn, Json]:
    size, facts = len(train["text"]), {"alphabet": _text(train).own_alphabet()}
    rows = size // (settings.length + 1)
    if rows < (settings.batch_size or 1):
        needed = (settings.length + 1) * (settings.batch_size or 1)
        raise InputError(f"training needs at least {needed} characters, and has {size}: lower --length or --batch-size")
    hidden = settings.hidden or (256 if size >= 200_000 else 128)
    if settings.optimizer == "hessian-free":
        return with_defaults(settings, hidden=hidden, batch_size=min(512, rows), steps=100), facts
    rate = 0.02 if settings.optimizer == "muon" else min(0.3 / hidden, 0.005)
    settings = with_defaults(settings, hidden=hidden, batch_size=min(32, rows), learning_rate=rate)
    assert settings.batch_size and settings.learning_rate
    epoch = rows / settings.batch_size
    steps = int(np.clip(15 * epoch, 200, 2000))
    decay = min(1 / (settings.learning_rate * 5 * epoch), 1)  # so that the weights remember about five epochs
    return with_defaults(settings, steps=steps, weight_decay=decay), facts | {"halved_at": steps // 3}


def plan(settings: Mrnn, facts: Json, train: Arrays, test: Arrays) -> Plan:
    assert settings.batch_size
    symbols, watched = _symbols(facts, train), _symbols(facts, test)[:_WATCHED]
    count = len(facts["alphabet"])
    init = functools.partial(getattr(recurrent, settings.network), sizes=(count, settings.hidden, count))

    def watch(model: recurrent.Recurrent) -> Json:
        return {"test_bits_per_char": _bits(model, watched)}

    if settings.optimizer == "hessian-free":
        burn_in = settings.length // 5
        learner = optim.hessian_free(
            recurrent.forward,
            functools.partial(recurrent.cost, burn_in=burn_in),
            damping=0.1,
            structural=0.03,
            curvature_rows=max(settings.batch_size // 8, min(settings.batch_size, 16)),
            chunk_rows=128,
            iterations=50,
        )
        return Plan(
            init, learner, windows(symbols, settings.length, burn_in=burn_in), settings.batch_size, watch, log_every=1
        )
    assert settings.learning_rate and settings.weight_decay is not None
    if settings.optimizer == "muon":
        rate = open_ended_decay(settings.learning_rate, halved_at=facts["halved_at"])
        optimizer = recurrent.muon(rate, weight_decay=settings.weight_decay)
    else:
        adam = adamw(settings.learning_rate, facts["halved_at"], settings.weight_decay, b2=0.99, mask=training.matrices)
        optimizer = optax.chain(optax.clip_by_global_norm(0.5), adam)
    learner = recurrent.truncated(optimizer, streams=settings.batch_size, length=settings.length)
    return Plan(init, learner, streams(symbols, settings.batch_size), settings.batch_size, watch)


def evaluate(trained: Trained, data: Arrays) -> Json:
    symbols = _symbols(trained.facts, data)
    unseen = len(symbols) - int(np.count_nonzero(symbols))
    return {
        "test_bits_per_char": _bits(trained.model, symbols),
        "test_characters": len(symbols),
        "test_unseen_characters": unseen,
    }


def pictures(trained: Trained, data: Arrays) -> Json:
    written = {each: sample(trained, jax.random.key(0), 600, temperature=each)["text"] for each in (1.0, 0.6)}
    return {f"A sample at temperature {temperature}.": str(text) for temperature, text in written.items()}


def sample(trained: Trained, key: Key, count: int = 1000, prompt: str = "", temperature: float = 1.0) -> Arrays:
    if not 0 <= temperature < math.inf or count > _MOST_SAMPLED:
        raise InputError(f"the temperature must be 0 or more, and the count at most {_MOST_SAMPLED}")
    model, alphabet = trained.model, trained.facts["alphabet"]
    given = as_text(prompt or ("\n" if "\n" in alphabet else alphabet[1]))
    if unseen := sorted(set(given.alphabet) - set(alphabet)):
        warnings.warn(f"the model has never seen {', '.join(map(repr, unseen))}", stacklevel=2)
    writer = model.replace(oh=model.oh.replace(bias=model.oh.bias.at[0].set(-np.inf)))  # symbol 0 is no character
    symbols = recurrent.generate(key, writer, given.in_alphabet(alphabet).symbols, count, temperature=temperature)
    return {"text": np.array(prompt + str(Text(np.asarray(symbols), alphabet)))}


def _arrays(text: Text) -> Arrays:
    return {"text": text.symbols, "alphabet": np.array([*map(ord, text.alphabet)], np.int32)}


def _text(data: Arrays) -> Text:
    return Text(data["text"], "".join(map(chr, data["alphabet"])))


def _symbols(facts: Json, data: Arrays) -> np.ndarray:
    return _text(data).in_alphabet(facts["alphabet"]).symbols


def _bits(model: recurrent.Recurrent, symbols: np.ndarray) -> float:
    """An unseen character costs symbol 0, and then the bits to say which of all characters it is."""
    return recurrent.bits(model, symbols) + math.log2(CODE_POINTS) * float(np.mean(symbols == 0))
