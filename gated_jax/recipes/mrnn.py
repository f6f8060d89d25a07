"""The character model's recipe."""

import functools
import math
import warnings
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gated_jax import optim, recurrent, training
from gated_jax._types import Json, Key, Self
from gated_jax.data import Text, as_text, read_text, streams, windows
from gated_jax.data.ngrams import imitation
from gated_jax.data.rows import Arrays
from gated_jax.data.text import CODE_POINTS
from gated_jax.errors import InputError
from gated_jax.layers import Linear
from gated_jax.recipes.recipe import Plan, Recipe, adamw, schedule
from gated_jax.recipes.settings import Mrnn

_MOST_TESTED, _MOST_VALIDATED, _MOST_SAMPLED = 500_000, 20_000, 10_000_000
_ENOUGH, _DILUTED = 500_000, 3_000_000  # characters
_EPOCHS, _PASSAGE = 10, 2000
_COUNTS_WORTH = 400  # in characters of training text


class MrnnRecipe(Recipe):
    """`floor`, a share of each letter's frequency, bounds the cost of a surprise, of which short texts have many."""

    settings: Mrnn
    alphabet: str
    floor: np.ndarray | None = None

    metric, baseline_name = "test_bits_per_char", "letter counts"
    revision = 3

    @classmethod
    def read(cls, path: Path) -> Arrays:
        if not len((text := read_text(path)).symbols):
            raise InputError(f"{path} is empty")
        return _arrays(text)

    @classmethod
    def read_inputs(cls, path: Path) -> Arrays:
        return {}

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """The language reference that comes with Python."""
        from pydoc_data.topics import topics

        paragraphs = dict.fromkeys("\n".join(topics.values()).split("\n\n"))  # topics repeat each other
        return cls.split(_arrays(as_text("\n\n".join(paragraphs))))

    @classmethod
    def split(cls, data: Arrays) -> tuple[Arrays, Arrays]:
        """Holds out the last tenth."""
        rest, last = np.split(data["text"], [-np.clip(len(data["text"]) // 10, 1, _MOST_TESTED)])
        return data | {"text": rest}, data | {"text": last}

    @classmethod
    def split_validation(cls, data: Arrays) -> tuple[Arrays, Arrays]:
        """Passages from all over the text. Its end must train, since that is most like what follows."""
        size = int(np.clip(len(text := data["text"]) // 10, 1, _MOST_VALIDATED))
        count = max(size // _PASSAGE, 1)
        starts = (2 * np.arange(count) + 1) * (len(text) - size // count) // (2 * count)
        pieces = np.split(text, np.c_[starts, starts + size // count].ravel())
        return data | {"text": np.concatenate(pieces[::2])}, data | {"text": np.concatenate(pieces[1::2])}

    @classmethod
    def prepare(cls, settings: Mrnn, data: Arrays) -> Self:
        alphabet = _text(data).own_alphabet()
        train = _text(cls.split_validation(data)[0]).in_alphabet(alphabet).symbols
        floor = _frequencies(train, alphabet) * _COUNTS_WORTH / (_COUNTS_WORTH + max(len(train), 1))
        rows = max(len(train) // (settings.length + 1), 1)
        settings = settings.with_defaults(hidden=256 if len(data["text"]) >= 50_000 else 128)
        assert settings.hidden
        if settings.optimizer == "hessian-free":
            return cls(settings.with_defaults(batch_size=min(512, rows), steps=100), alphabet, floor)
        rate = 0.02 if settings.optimizer == "muon" else min(0.3 / settings.hidden, 0.005)
        settings = settings.with_defaults(batch_size=min(32, rows), learning_rate=rate)
        assert settings.batch_size and settings.learning_rate
        epoch = rows / settings.batch_size * (1 + _imitated(len(train)))
        decay = min(1 / (settings.learning_rate * 5 * epoch), 0.1)  # so that the weights remember about five epochs
        steps = np.clip(_EPOCHS * epoch, 300, np.clip(1.5 * epoch, 2000, 4000))
        settings = settings.with_defaults(steps=int(steps), weight_decay=decay)
        return cls(settings, alphabet, floor)

    def encode(self, data: Arrays) -> np.ndarray:
        return _text(data).in_alphabet(self.alphabet).symbols

    def plan(self, train: np.ndarray) -> Plan:
        settings, rows, count = self.settings, self.settings.batch_size, len(self.alphabet)
        assert rows
        if len(train) < (needed := (settings.length + 1) * rows):
            raise InputError(
                f"training needs at least {needed} characters, and has {len(train)}: lower --length or --batch-size"
            )
        letters = np.log(_frequencies(train, self.alphabet))

        @jax.jit
        def init(key: Key) -> recurrent.Recurrent:
            """At the baseline: a short text is learned by heart before its letters' frequencies would be."""
            model = getattr(recurrent, settings.network)(key, (count, settings.hidden, count))
            return model.replace(oh=Linear(0 * model.oh.weights, jnp.asarray(letters, model.oh.bias.dtype)))

        if settings.optimizer == "hessian-free":
            burn_in = settings.length // 5
            learner = optim.hessian_free(
                recurrent.forward,
                functools.partial(recurrent.cost, burn_in=burn_in),
                damping=0.1,
                structural=0.03,
                curvature_rows=max(rows // 8, min(rows, 16)),
                chunk_rows=128,
                iterations=50,
            )
            data = windows(train, settings.length, burn_in=burn_in)
            return Plan(init, learner, data, rows, averaged=False, log_every=1, evaluate_every=1)
        assert settings.learning_rate and settings.weight_decay is not None
        if settings.optimizer == "muon":
            optimizer = recurrent.muon(schedule(settings.learning_rate), weight_decay=settings.weight_decay)
        else:
            adam = adamw(settings.learning_rate, settings.weight_decay, b2=0.99, mask=training.matrices)
            optimizer = optax.chain(optax.clip_by_global_norm(0.5), adam)
        learner = recurrent.truncated(optimizer, streams=rows, length=settings.length)
        return Plan(init, learner, streams(_diluted(train), rows), rows, log_every=50, evaluate_every=100)

    def score(self, model: recurrent.Recurrent, rows: np.ndarray) -> float:
        return recurrent.bits(model, rows, floor=self.floor) + _naming_bits(rows)

    def baseline(self, train: np.ndarray, test: np.ndarray) -> float:
        counts = np.bincount(test[-_MOST_SAMPLED:], minlength=len(self.alphabet))
        return float(np.average(-np.log2(_frequencies(train, self.alphabet)), weights=counts)) + _naming_bits(test)

    def evaluate(self, model: recurrent.Recurrent, data: Arrays) -> Json:
        symbols = self.encode(data)
        unseen = len(symbols) - int(np.count_nonzero(symbols))
        return super().evaluate(model, data) | {"test_characters": len(symbols), "test_unseen_characters": unseen}

    def plots(self, model: recurrent.Recurrent, data: Arrays) -> Json:
        written = {each: self.sample(model, jax.random.key(0), 600, temperature=each)["text"] for each in (1.0, 0.6)}
        return {f"A sample at temperature {temperature}.": str(text) for temperature, text in written.items()}

    def sample(self, model: Any, key: Key, count: int = 1000, prompt: str = "", temperature: float = 1.0) -> Arrays:
        if not 0 <= temperature < math.inf or count > _MOST_SAMPLED:
            raise InputError(f"the temperature must be 0 or more, and the count at most {_MOST_SAMPLED}")
        given = as_text(prompt or ("\n" if "\n" in self.alphabet else self.alphabet[1]))
        if unseen := sorted(set(given.alphabet) - set(self.alphabet)):
            warnings.warn(f"the model has never seen {', '.join(map(repr, unseen))}", stacklevel=2)
        writer = model.replace(oh=model.oh.replace(bias=model.oh.bias.at[0].set(-np.inf)))  # symbol 0 is no character
        start = given.in_alphabet(self.alphabet).symbols
        symbols = recurrent.generate(key, writer, start, count, temperature=temperature)
        return {"text": np.array(prompt + str(Text(np.asarray(symbols), self.alphabet)))}


def _imitated(length: int) -> float:
    """How many characters of imitation go with one of a text. A network soon learns a short one by heart."""
    return max((_ENOUGH / max(length, 1)) ** 0.65 - 1, 0)


def _diluted(text: np.ndarray) -> np.ndarray:
    """Copies of a text, each followed by another imitation."""
    if not (added := round(len(text) * _imitated(len(text)))):
        return text
    copies = min(-(-_DILUTED // (len(text) + added)), _EPOCHS)
    made = imitation(np.random.default_rng(0), text, copies * added).reshape(copies, added)
    return np.c_[np.tile(text, (copies, 1)), made].ravel()[len(text) // 3 :]  # so that no two streams keep in step


def _frequencies(symbols: np.ndarray, alphabet: str) -> np.ndarray:
    counts = np.bincount(symbols[-_MOST_SAMPLED:], minlength=len(alphabet)) + 1
    return counts / counts.sum()


def _arrays(text: Text) -> Arrays:
    return {"text": text.symbols, "alphabet": np.array([*map(ord, text.alphabet)], np.int32)}


def _text(data: Arrays) -> Text:
    return Text(data["text"], "".join(map(chr, data["alphabet"])))


def _naming_bits(symbols: np.ndarray) -> float:
    """An unseen character costs symbol 0, and then the bits to say which of all characters it is."""
    return math.log2(CODE_POINTS) * float(np.mean(symbols == 0))
