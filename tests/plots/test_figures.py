import base64
import re

import jax.numpy as jnp
import numpy as np
import pytest

from gated_jax import gating, plots, units
from tests.helpers import dense_pre_activation, random_gate, sigmoid, states


def pictures(figure):
    return [axes.images[0].get_array().filled(np.nan) for axes in figure.axes]


def test_learning_curves_have_a_panel_a_metric_and_a_line_a_member():
    history = [{"step": 1, "loss": [90, 4]}, {"step": 2, "loss": [1, None], "test_error": [0.5, None]}]
    loss, error = plots.learning_curves(history).axes
    np.testing.assert_array_equal(
        [line.get_xydata() for line in loss.lines], [[[1, 90], [2, 1]], [[1, 4], [2, np.nan]]]
    )
    assert (loss.get_yscale(), error.get_ylabel(), list(error.lines[0].get_xdata())) == ("log", "test error", [2])


def test_a_comparison_names_its_lines():
    (axes,) = plots.comparison({"tied": ([1, 2], [5, 3]), "untied": ([1], [4])}, x="factors", y="error").axes
    assert {line.get_label(): list(line.get_ydata()) for line in axes.lines} == {"tied": [5, 3], "untied": [4]}


def test_a_forecast_widens_its_axis_by_at_most_the_true_range():
    true = np.array([[1.0, 10], [3, 11], [2, 10], [1, 11]])
    predicted = np.stack([true, true], 1)
    predicted[0, 1], predicted[2, 1] = (1e6, 11.5), (-1e6, 11)
    diverged, near = (axes.get_ylim() for axes in plots.forecasts(true, predicted).axes)
    assert diverged == (1 - 2, 3 + 2)
    assert 9.9 < near[0] < 10 and 11.5 < near[1] < 11.6


def test_the_flow_of_a_shift_is_that_shift():
    shape = (4, 5)
    shift = np.roll(np.eye(20, dtype=np.float32).reshape(20, *shape), (1, -2), (1, 2)).reshape(20, 20, 1)
    biases = np.zeros(20, np.float32), np.arange(20, dtype=np.float32), np.zeros(1, np.float32)
    gate = gating.Gate(gating.Dense(jnp.asarray(shift), (None,) * 3), biases, (units.Gaussian(),) * 3)
    assert (plots.flow(gate, np.ones(1), shape) % shape == (1, 3)).all()
    (arrows,) = plots.flow_fields(gate, np.eye(20)[:1], shift[:1, :, 0], shape).axes[2].collections
    assert (set(arrows.V), set(arrows.U)) == ({1}, {-2})


def test_filter_pairs_show_the_strongest_factor_on_both_layers():
    gate = random_gate()
    banks = [np.asarray(bank) for bank in gate.core.inward]
    strongest = np.prod([np.linalg.norm(bank, axis=0) for bank in banks], axis=0).argmax()
    shown = pictures(plots.filter_pairs(gate, (1, 5), y_shape=(3, 1), count=1, columns=1))
    for picture, bank in zip(shown, banks[:2], strict=True):
        np.testing.assert_allclose(picture.ravel(), bank[:, strongest] / abs(bank[:, strongest]).max(), rtol=1e-5)


def test_analogies_end_with_the_relation_applied_to_the_new_input():
    gate = random_gate()
    x, y, _ = states(gate, rows=1)
    expected = dense_pre_activation(gate, [1 - x, None, sigmoid(dense_pre_activation(gate, [x, y, None], 2))], 1)
    shown = pictures(plots.analogies(gate, x, y, 1 - x, (1, 5), y_shape=(1, 3)))
    for picture, row in zip(shown, (x, y, 1 - x, expected), strict=True):
        np.testing.assert_allclose(picture, row, atol=1e-5)


@pytest.mark.parametrize(("example", "shape"), [((169,), (13, 13)), ((4,), (1, 4)), ((30,), (1, 30)), ((2, 3), (2, 3))])
def test_image_shape(example, shape):
    assert plots.image_shape(example) == shape


def test_the_report_embeds_its_figures_and_escapes_all_text():
    text = '<i>"'
    page = plots.report(text, {text: {text: text}}, {text: plots.image_rows({"x": np.eye(2)[None]})})
    assert "<i>" not in page
    assert page.count("&lt;i&gt;&#34;") == 7
    (source,) = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert base64.b64decode(source.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
