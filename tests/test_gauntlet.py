"""A seeded part of the gauntlet, so that a change which costs quality fails."""

import os

import numpy as np
import pytest

from experiments import gauntlet
from experiments.gauntlet.contest import Baseline, Contest, Standing
from experiments.gauntlet.text import kneser_ney_bits
from gated_jax import recipes
from gated_jax.data.public import locate
from gated_jax.recipes.job import Job
from gated_jax.recipes.memn2n import Memn2nRecipe

BUNDLED = [("gated-softmax", "tumours"), ("gated-clustering", "wine"), ("gae", "tumours")]
BUNDLED += [("gated-rbm", "wine"), ("rbm", "tumours")]
FROM_FILES = [("pyramid", "temperatures"), ("mrnn", "Shakespeare, 10,000")]
SHORTER = {"rbm": {"steps": 200, "components": 1, "temperatures": 200}}  # on the tumours its Gaussians decide


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "name"), BUNDLED + FROM_FILES)
def test_a_default_holds_its_own_against_the_baselines(recipe, name, no_report):
    if (recipe, name) in FROM_FILES and "GATED_JAX_DATA" not in os.environ:
        pytest.skip("it needs the data folder")
    found = gauntlet.standing(recipe, name, **SHORTER.get(recipe, {}))
    assert not found.lost_to, found


def test_each_seed_of_a_clustering_is_a_run_of_its_own(monkeypatch):
    def alone(self, recipe, train, test, folder, *, seed):
        folders.add(folder)
        return Standing([seed], [])

    folders = set()
    monkeypatch.setattr(Contest, "standing", alone)
    assert gauntlet.standing("gated-clustering", "wine", seeds=3).scores == [0, 1, 2]
    assert len(folders) == 3


def test_a_loss_is_by_the_mean_and_beyond_the_allowance():
    baselines = [Baseline("near", 1.5, 0.6), Baseline("ahead", 1.9), Baseline("shown", 0.0, None)]
    assert Standing([1.0, 3.0], baselines).lost_to == ["ahead"]


def test_the_ngram_baseline_is_a_distribution():
    def chance(text):
        return 2 ** (-len(text) * kneser_ney_bits("abracadabra", text, 3))

    seen = sum(chance("ab" + letter) for letter in "abcdr") / chance("ab")
    assert seen + 0x110000 * chance("abz") / chance("ab") == pytest.approx(1)
    assert chance("abr") > 3 * chance("abc")


@pytest.mark.slow
@pytest.mark.skipif("GATED_JAX_DATA" not in os.environ, reason="it needs the data folder")
def test_the_memory_networks_long_linear_start_solves_induction():
    given = recipes.Memn2n(data=locate("babi/tasks_1-20_v1-2.tar.gz"), tasks=(16,), set="10k", seeds=3, steps=1000)
    data, _ = Memn2nRecipe.datasets(given)
    table = Job.of(Memn2nRecipe.prepare(given, data), data).fit(progress=False).table
    assert np.median([row["valid_error"] for row in table]) < 5
