"""The RBM's recipe for an aligned family of sequences."""

import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gated_jax import units
from gated_jax._types import Json, Key, Self
from gated_jax.data import Alignment, hold_out_families, read_alignment, sequence_weights
from gated_jax.data.rows import Arrays, hold_out_rows, row_count, take
from gated_jax.energy import rbm
from gated_jax.errors import InputError
from gated_jax.recipes.density import DensityRecipe, Rows
from gated_jax.recipes.settings import Rbm


class FamilyRecipe(DensityRecipe):
    """Each site is a categorical unit over the `alphabet`. Data has `symbols`, their `alphabet` and a `weight`."""

    alphabet: str

    baseline_name = "independent sites"

    @classmethod
    def datasets(cls, settings: Rbm) -> tuple[Arrays, Arrays]:
        assert settings.data
        data = _read(settings.data, settings)
        if settings.test_data is not None:
            return data, _read(settings.test_data, settings, str(data["alphabet"][0]))
        if row_count(data) < 4:
            warnings.warn(
                "there are too few sequences to hold any out, so the test metrics are of training data", stacklevel=2
            )
            return data, data
        return cls.split(data)

    def read(self, path: Path) -> Arrays:  # type: ignore[override]  # a few sequences may not show their alphabet
        return _read(path, self.settings, self.alphabet)

    def read_inputs(self, path: Path) -> dict[str, Any]:  # type: ignore[override]
        found = read_alignment(path, alphabet=self.alphabet)
        return {"sequence": found.sequences(), "name": found.names}

    @classmethod
    def split(cls, data: Arrays) -> tuple[Arrays, Arrays]:
        """Whole families are held out. Variants of one sequence are all related, and are held out at random."""
        try:
            train, held_out = hold_out_families(data["symbols"])
        except InputError:
            parts = hold_out_rows(data)
            warnings.warn(
                "the sequences are so alike that those held out have close relatives in training", stacklevel=1
            )
            return parts
        return take(data, train), take(data, held_out)

    @classmethod
    def prepare(cls, settings: Rbm, data: Arrays) -> Self:
        if settings.visible != "auto":
            raise InputError(f"an alignment's sites are categorical, so it takes no --visible {settings.visible}")
        alphabet, sites = str(data["alphabet"][0]), data["symbols"].shape[1]
        settings = settings.for_layer(sites * len(alphabet), float(data["weight"].sum()), aligned=True)
        return cls(settings, np.zeros(sites * len(alphabet)), alphabet).fitted(data)

    @property
    def visible(self) -> units.Units:
        return units.Categorical(len(self.alphabet))

    @property
    def sites(self) -> int:
        return len(self.base_bias) // len(self.alphabet)

    def encode(self, data: Arrays) -> Rows:
        return Rows(self._one_hot(Alignment([], data["symbols"], self.alphabet)), data["weight"].astype(np.float32))

    def evaluate(self, model: rbm.RBM, data: Arrays) -> Json:
        found = super().evaluate(model, data)
        described = {"sites": self.sites, "alphabet": self.alphabet, "test_effective_rows": float(data["weight"].sum())}
        return found | {"test_log_likelihood_per_site": found[self.metric] / self.sites} | described

    def plots(self, model: rbm.RBM, data: Arrays) -> Json:
        from gated_jax import plots

        drawn = self.draw(model, jax.random.key(0), 500, sweeps=200)
        own = np.asarray(rbm.normalise_hidden(model, drawn).weights)[:, : self.settings.hidden]
        return self.comparisons(self.encode(data), drawn, states=len(self.alphabet)) | {
            "The strongest hidden units' motifs.": plots.motifs(own, self.alphabet),
            "Couplings between sites. The strongest, marked, predict contacts.": plots.contact_map(
                self.coupling_scores(model, drawn)
            ),
        }

    def predict(self, model: rbm.RBM, inputs: dict[str, Any]) -> Arrays:
        if inputs.keys() - {"name"} != {"sequence"}:
            raise InputError(f"give a list of aligned strings as sequence, not {', '.join(inputs) or 'nothing'}")
        v = self._one_hot(Alignment.of(np.atleast_1d(inputs["sequence"]).tolist(), alphabet=self.alphabet))
        names = {"name": np.asarray(inputs["name"])} if "name" in inputs else {}
        return names | {"log_probability": self.log_probabilities(model, v), "h": self.features(model, v)}

    def sample(self, model: rbm.RBM, key: Key, count: int = 100) -> Arrays:
        symbols = self.draw(model, key, count, sweeps=2000).reshape(count, self.sites, -1).argmax(2).astype(np.uint8)
        drawn = Alignment([f"sample_{number}" for number in range(1, count + 1)], symbols, self.alphabet)
        return {"sequence": np.array(drawn.sequences()), "text": np.array(drawn.fasta())}

    def couplings(self, model: rbm.RBM) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.sites), self.coupling_scores(model)

    def _one_hot(self, alignment: Alignment) -> np.ndarray:
        if (sites := alignment.symbols.shape[1]) != self.sites:
            raise InputError(f"the sequences have {sites} sites and the model {self.sites}: align them to its family")
        return alignment.one_hot()


def _read(path: Path, settings: Rbm, alphabet: str | None = None) -> Arrays:
    _, symbols, alphabet = read_alignment(path, alphabet=alphabet)
    weight = sequence_weights(symbols) if settings.weighted else np.ones(len(symbols))
    return {"symbols": symbols, "alphabet": np.full(len(symbols), alphabet), "weight": weight}
