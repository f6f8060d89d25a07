"""A fault in the data is named as that, and is not blamed on the learning rate."""

import jax
import numpy as np
import optax
import pytest

from gated_jax import recurrent, training, units
from gated_jax.errors import DivergedError, InputError
from tests.helpers import KEY
from tests.training.toy import BATCHES, DATA, KEYS, POPULATION, fit, make

CLASSIFIER = training.gradient(lambda key, p, batch: units.label_loss(batch[0] @ p["w"], batch[1]), optax.sgd(0.1))
HOLED = DATA[0], np.where(np.arange(20)[:, None] == 3, np.nan, DATA[1])
FAULTS = {
    "rows": (r"`data\[1\]` holds NaN", {"data": HOLED}),
    "population": (r"`data\[1\]` holds NaN", {"data": HOLED, "batch_size": 20, "key": KEYS, "params": POPULATION}),
    "a later block": (
        r"`data\[0\]` holds an infinite value",
        {"data": [*BATCHES[:1] * 30, (BATCHES[0][0] + np.inf, BATCHES[0][1]), *BATCHES[:1] * 60], "steps": 90},
    ),
    "label": (
        "labels must be from 0 to 1, and one is 2",
        {"data": (DATA[0], np.arange(20) % 3), "learner": CLASSIFIER},
    ),
    "token": (
        "from 0 to 3, and one is -1",
        {
            "data": lambda key: jax.numpy.array([[0, 1, -1, 2]]),
            "learner": training.gradient(recurrent.loss, optax.sgd(0.1)),
            "params": recurrent.rnn(KEY, (4, 3, 4)),
        },
    ),
    "rate": ("try a lower learning rate", {"learner": make(1e30)}),
}


@pytest.mark.parametrize(("message", "options"), FAULTS.values(), ids=FAULTS)
def test_the_cause_of_a_divergence_is_named(message, options):
    with pytest.raises(DivergedError, match=message + "$"):
        fit(**options, log_every=100)


def test_a_loss_may_mask_its_nans():
    def masked(key, params, batch):
        return jax.numpy.nansum(batch[1]) * params["b"].sum()

    assert np.isfinite(fit(HOLED, learner=training.gradient(masked, optax.sgd(0.1))).params["b"]).all()


@pytest.mark.parametrize("way", ["arrays", "disk", "stream"])
@pytest.mark.parametrize(("value", "kind"), [(2**32 + 1, "int64"), (-1e39, "float64")])
def test_a_number_that_32_bits_cannot_hold_is_refused(tmp_path, way, value, kind):
    np.save(tmp_path / "labels.npy", np.r_[np.full(19, value), np.nan if kind == "float64" else 0])
    data = DATA[0], np.load(tmp_path / "labels.npy", mmap_mode="r" if way == "disk" else None)
    with pytest.raises(InputError, match=rf"`data\[1\]` holds the {kind} .* overflows"):
        fit([data] if way == "stream" else data, learner=CLASSIFIER)
