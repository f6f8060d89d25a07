import numpy as np
import optax

from gated_jax import optim
from tests.helpers import assert_close, normal


def test_whitening_levels_the_strongest_directions_and_spares_biases():
    turn = np.linalg.qr(normal(0, 16, 16))[0]
    data = normal(1, 500, 16) * np.r_[30, 10, np.ones(14)] @ turn
    whiten, changes = optim.whitening(data), {"weights": np.eye(16, dtype=np.float32), "bias": normal(2, 16)}
    found, _ = whiten.update(changes, whiten.init(changes))
    before, after = (np.linalg.eigvalsh(np.cov(each.T)) for each in (data, data @ found["weights"]))
    assert_close(after, np.minimum(before, before[-3]), 1e-3)
    assert_close(found["bias"], changes["bias"])


def test_with_too_few_directions_it_is_plain_adamw():
    params, steps = {"weights": normal(0, 4, 2)}, []
    for optimizer in (optim.whitened_adamw(0.1, optim.whitening(normal(1, 9, 4))), optax.adamw(0.1, weight_decay=0.01)):
        steps.append(optimizer.update({"weights": normal(2, 4, 2)}, optimizer.init(params), params)[0])
    assert_close(*steps)
