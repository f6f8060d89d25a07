import jax
import numpy as np
import pytest
from scipy import signal

from gated_jax import data, recipes, training
from gated_jax.data import clips
from gated_jax.errors import InputError
from gated_jax.recipes import blend
from gated_jax.recipes.fcrbm import FcrbmRecipe
from tests.helpers import normal

NOISE = normal(0, 1500, 5)


def forecasts(frames):
    past, future, _ = data.histories([frames], 3)
    model = blend.autoregression(past[:1000], future[:1000, 0])
    return model(past[1000:]), past[1000:, -1], future[1000:, 0]


def test_a_random_walk_is_forecast_by_exactly_its_last_frame():
    guess, last, _ = forecasts(NOISE.cumsum(0))
    np.testing.assert_array_equal(guess, last)


@pytest.mark.parametrize(
    "frames",
    [NOISE + 3, signal.lfilter([1], [1, -1.8, 0.9], NOISE, 0), NOISE + 2 * np.roll(NOISE * [1, 0, 0, 0, 0], 1, (0, 1))],
    ids=["independent", "smooth", "one column drives another"],
)
def test_a_linear_process_is_forecast_down_to_its_noise(frames):
    guess, _, truth = forecasts(frames)
    assert np.mean((guess - truth) ** 2) == pytest.approx(np.mean(NOISE[1003:] ** 2), 0.03)


def test_wide_frames_are_seen_through_their_main_directions(monkeypatch):
    monkeypatch.setattr(blend, "_MOST_INPUTS", 6)
    guess, last, truth = forecasts(np.c_[NOISE[1:, 0], NOISE[:-1, 0]] @ normal(1, 2, 9))
    assert np.mean((guess - truth) ** 2) < 0.45 * np.mean((last - truth) ** 2)


@pytest.mark.parametrize(("guess", "share"), [(2 * NOISE, 0.5), (NOISE / 2, 1), (0.05 * NOISE + NOISE[::-1], 0)])
def test_the_share_is_the_best_on_held_out_frames_if_it_clearly_helps(guess, share):
    idle = training.Learner(training.State, lambda key, state, batch: (state, {}))
    learner = blend.blending(idle, lambda network, guess: guess, (guess,), 0 * NOISE, NOISE)
    state = learner.init(blend.Blend(None, blend.Autoregression(0, 0, 0, 0), np.float32(0.3)))
    state = jax.lax.fori_loop(0, 500, lambda _, state: learner.step(jax.random.key(0), state, None)[0], state)
    assert state.params.share == pytest.approx(share, abs=1e-5)


def test_a_model_of_one_style_refuses_to_sample_another():
    recipe = FcrbmRecipe.prepare(recipes.Fcrbm(), clips.table([NOISE], ["walk"]))
    with pytest.raises(InputError, match="one of 'walk', not 'nonsense'"):
        recipe.sample(None, jax.random.key(0), style="nonsense")
