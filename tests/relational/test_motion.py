import jax
import numpy as np
import pytest

from gated_jax.relational import motion
from tests.helpers import KEY, assert_close, normal, randomised, sigmoid

PAST, V, H, STYLE = normal(0, 6, 2, 4), normal(1, 6, 4), normal(2, 6, 3), normal(3, 6, 2)
CRBM = randomised(lambda: motion.crbm(KEY, (4, 3), order=2))
FCRBM = randomised(lambda: motion.fcrbm(KEY, (4, 3), order=2, styles=2, factors=5, style_features=7))


def test_the_styled_model_follows_taylor_and_hintons_equations():
    model, p = jax.device_get(FCRBM), PAST.reshape(6, 8)
    (wz, wv, wh), (_, a, b), (ap, av), (bp, bh) = (
        model.gate.core.inward,
        model.gate.biases,
        model.to_visible.inward,
        model.to_hidden.inward,
    )
    z = STYLE @ model.style_features @ wz
    given = FCRBM.given(PAST, STYLE)
    assert_close(given.hidden_drive(jax.device_put(V)), b + (p @ bp * z) @ bh.T + (V @ wv * z) @ wh.T)
    assert_close(given.visible_drive(jax.device_put(H)), a + (p @ ap * z) @ av.T + (H @ wh * z) @ wv.T)


def test_prediction_feeds_each_frame_back():
    model, frames = jax.device_get(CRBM), PAST
    for _ in range(3):
        p, v, machine = frames[:, -2:].reshape(6, 8), frames[:, -1], model.machine
        for _ in range(2):
            h = sigmoid(v @ machine.weights + machine.hidden_bias + p @ model.to_hidden.weights)
            v = h @ machine.weights.T + machine.visible_bias + p @ model.to_visible.weights
        frames = np.concatenate([frames, v[:, None]], 1)
    assert_close(motion.predict(CRBM, PAST, 3, sweeps=2), frames[:, 2:], 1e-3)


def test_a_style_may_change_from_frame_to_frame():
    first = motion.predict(FCRBM, PAST, style=STYLE)
    second = motion.predict(FCRBM, np.concatenate([PAST[:, 1:], first], 1), style=STYLE[::-1])
    assert_close(
        motion.predict(FCRBM, PAST, 2, style=np.stack([STYLE, STYLE[::-1]], 1)),
        np.concatenate([first, second], 1),
        1e-3,
    )
    with pytest.raises(ValueError, match="style"):
        motion.generate(KEY, CRBM, PAST, 2, style=STYLE)
