"""Tables of named columns, from a file or a frame to a model's layer and back."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import gated_jax
from gated_jax import plots, recipes
from gated_jax.data import Coding
from gated_jax.errors import InputError
from gated_jax.recipes import sources
from gated_jax.recipes.settings.registry import recipe_class
from tests.helpers import assert_refused, command, normal

GROUP = np.arange(40) % 2
ABC = pd.DataFrame((normal(0, 40, 3) + 6.0 * GROUP[:, None]).astype(float).round(2), columns=["a", "b", "c"])
TREES = ABC.assign(kind=np.array(["elm", "oak"])[GROUP])
MIXED = pd.DataFrame(
    {
        "tree_id": 700 + 3 * np.arange(40) ** 2,
        "height": ABC["a"].mask(np.arange(40) == 5),
        "rings": (10 * ABC["b"]).round().astype(int),
        "soil": np.array(["clay", "$\\sand$", "peat, wet"])[np.arange(40) % 3],
        "sick": np.array(["no", "yes"])[GROUP],
        "sex": 1 + (np.arange(40) < 15),
    }
)


@pytest.fixture
def read(tmp_path):
    """What a recipe gets from a frame or text in a file, with all its rows in their order."""

    def read(table, settings=recipes.Rbm, **options):
        (path := tmp_path / "t.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False))
        return sources.datasets(recipe_class(settings.kind), settings(**options), path, path)

    return read


def prepared(settings, frame):
    found = sources.datasets(kind := recipe_class(settings.kind), settings, *[sources.given(frame)] * 2)
    recipe = kind.prepare(settings, found.rest, found.schema)
    return kind.restored(vars(recipe.settings), recipe.preprocessing()), found.rest


@pytest.mark.parametrize("settings", [recipes.Rbm, recipes.Dbn, recipes.GatedSoftmax, recipes.GatedClustering])
def test_a_column_named_label_is_never_a_feature(read, settings):
    found = read(pd.concat([pd.Series(GROUP, name="Label"), ABC], axis=1), settings)
    np.testing.assert_array_equal(found.rest["x"], ABC)
    assert "40 rows, 3 features (3 real), 2 classes in column Label" in found.summary


def test_a_label_is_chosen_by_name_or_number_and_a_row_without_one_is_left_out(read):
    for table, label in ((TREES, "kind"), (TREES.to_csv(index=False, header=False), "4")):
        found = read(table, recipes.GatedSoftmax, label=label, ignore=("2",))
        np.testing.assert_array_equal(found.rest["x"], ABC[["a", "c"]])
        assert found.rest["label"].tolist() == TREES["kind"].tolist()
    found = read(TREES.assign(kind=["?", "OAK", *TREES["kind"][2:]]), recipes.Dbn, label="kind")
    assert {*found.rest["label"]} == {"elm", "oak"}
    assert len(found.rest["x"]) == 39 and "rows with no class or no values (1)" in found.summary
    with pytest.raises(InputError, match="--label, one of a, b, c, kind"):
        read(TREES, recipes.Dbn)
    with pytest.raises(InputError, match="no column 'knid'"):
        read(TREES, ignore=("knid",))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("sample_id", 700_100 + np.arange(40) ** 2, "identifier"),
        ("PassengerId", np.arange(40) % 30, "identifier"),
        ("Sample code number", np.arange(40) ** 3, "identifier"),
        ("n", np.random.default_rng(0).permutation(40), "counter"),
        ("seconds", np.arange(40) / 4, "counter"),
        ("when", pd.date_range("2020-01-01", periods=40).strftime("%d/%m/%Y"), "date"),
        ("visit date", 20_200_101 + np.arange(40) % 9, "date"),
        ("who", [f"P-{each}" for each in range(40)], "text"),
        ("refractive index", normal(1, 40), None),
        ("lipid", normal(1, 40), None),
        ("price", 1000 * np.arange(20, 60) ** 2, None),
    ],
)
def test_identifiers_counters_and_dates_are_left_out_unless_they_are_kept(read, name, cells, reason):
    table = pd.DataFrame({name: cells}).join(ABC)
    found = read(table)
    assert found.rest["x"].shape[1] == 3 + (reason is None)
    assert (f"left out column {name} ({reason})" in found.summary) == (reason is not None)
    assert read(table, keep=(name,)).rest["x"].shape[1] == 4


def test_serial_numbers_are_known_without_a_header(read):
    table = ABC.assign(serial=1_000_025 + np.arange(40) ** 3).to_csv(index=False, header=False)
    assert read(table).schema.left_out == (("4", "identifier"),)


@pytest.mark.parametrize(
    ("text", "x", "told"),
    [
        ("a,b\n2.5,4\n3.5,?\n2,1", [[2.5, 4], [3.5, np.nan], [2, 1]], "1 missing (the first at row 2, column b)"),
        ("q1,q2\nn,Y\ny,y\nN,y", [[0, 1], [1, 1], [0, 1]], "(2 binary)"),
        ("A,B,C\n5,,1\n2,4,\n,3,3", [[5, np.nan, 1], [2, 4, np.nan], [np.nan, 3, 3]], "3 missing"),
        ("id,11,25,40\n3,5,0,1\n8,0,4,2\n9,3,3,0", [[5, 0, 1], [0, 4, 2], [3, 3, 0]], "column id (identifier)"),
        ("w,gene\nOak,Aa\nelm,aa\noak.,AA\noak,aa", [[1, 1], [0, 2], [1, 0], [1, 2]], "(1 binary, 1 categorical)"),
        ("kids,n\n" + "0,7\n3+,8\n1,9\n" * 3, [[0, 7], [2, 8], [1, 9]] * 3, "(1 categorical, 1 real)"),
    ],
)
def test_gaps_answers_and_pivots(read, text, x, told):
    np.testing.assert_array_equal((found := read(text)).rest["x"], x)
    assert told in found.summary


def test_a_mixed_table_goes_to_its_layer_and_back():
    recipe, data = prepared(recipes.Rbm(chains="pcd"), MIXED)
    assert recipe.coding.kinds == ("real", "real", "categorical", "binary", "binary")
    v = recipe.encode(data).v
    np.testing.assert_array_equal(v[:, :5], np.c_[GROUP, MIXED["sex"] - 1, pd.get_dummies(MIXED["soil"])])
    back = recipe.schema.frame(recipe.coding.invert(v), rounded=True)
    pd.testing.assert_frame_equal(back.astype(MIXED.dtypes[1:]), MIXED.iloc[:, 1:], atol=1e-5)
    far = recipe.schema.frame(np.array([[1e3, 1e3, 0, 0.4, 1.7]]), rounded=True)
    assert far.values.tolist() == [[1e3, MIXED["rings"].max(), "$\\sand$", "no", 2]]


@pytest.mark.parametrize("settings", [recipes.Dbn, recipes.GatedSoftmax])
def test_a_classifier_takes_gaps_and_new_categories_as_typical(settings):
    recipe, data = prepared(settings(label="sick"), MIXED)
    with pytest.warns(UserWarning, match="soil holds 'lava', which training never saw"):
        inputs, _ = sources.to_predict(recipe, sources.given(MIXED.assign(soil="lava", height=np.nan)[:1]))
    layer, changed = recipe.encode(data)[0], np.isin(recipe.x.columns(), (0, 2))
    np.testing.assert_allclose(
        recipe.x.apply(inputs["x"], "x")[0], np.where(changed, layer.mean(0), layer[0]), atol=1e-5
    )


def test_columns_match_by_name_or_else_by_place():
    recipe, _ = prepared(recipes.GatedSoftmax(label="kind"), TREES)
    for same in (ABC, TREES[["kind", "c", "a", "b"]].assign(more=1), ABC.rename(columns=str.upper), TREES.to_numpy()):
        np.testing.assert_array_equal(sources.to_predict(recipe, sources.given(same))[0]["x"], ABC)
    with pytest.raises(InputError, match="lacks the training columns b"):
        sources.to_predict(recipe, sources.given(TREES.drop(columns="b")))
    with pytest.raises(InputError, match="lacks the classes"):
        sources.to_evaluate(recipe, sources.given(ABC))


def test_a_first_row_of_words_is_not_lost_from_a_short_table_with_no_header(read):
    schema = read("oak,wet\nelm,dry\n" * 3).schema
    with pytest.raises(InputError, match="could be a header or data"):
        schema.matched(pd.DataFrame({"oak": ["elm"], "wet": ["dry"]}), "f")


def test_arrays_in_memory_get_the_checks_of_a_file():
    x, kind = normal(0, 30, 3), recipe_class("gae")
    found = sources.datasets(kind, recipes.Gae(), *[sources.given({"x": x, "y": -x})] * 2)
    np.testing.assert_array_equal(found.rest["y"], -x)
    with pytest.raises(InputError, match=r"^the data must hold the arrays 'x', 'y'"):
        sources.datasets(kind, recipes.Gae(), sources.given(x), None)


@pytest.mark.parametrize("as_table", [False, True])
def test_a_row_of_9999s_is_named_and_changes_nothing(as_table):
    label = np.arange(3000) % 3
    x = np.c_[normal(0, 3000, 4) + 8 * np.eye(4)[label], label == 1]

    def gathered(x, label, **options):
        data = sources.given({"x": pd.DataFrame(x) if as_table else x, "label": label})
        return sources.datasets(recipe_class("dbn"), recipes.Dbn(**options), data, None)

    spoilt = np.insert(x, 1234, 9999, 0), np.insert(label, 1234, 0)
    with pytest.warns(UserWarning, match=r"gross outliers row 1235 \(9999 in column"):
        found = gathered(*spoilt)
    np.testing.assert_equal(tuple(found[:2]), tuple((clean := gathered(x, label))[:2]))
    assert found.schema == clean.schema
    assert len(gathered(*spoilt, keep_outliers=True).rest["x"]) == len(clean.rest["x"]) + 1
    with warnings.catch_warnings(action="error"):  # a class of its own is no outlier
        gathered(np.insert(x, [5, 9, 70], 9999, 0), np.insert(label, [5, 9, 70], 3))


def test_a_heavy_tail_leaves_the_bulk_its_spread_and_the_density_whole(rng):
    x = np.c_[rng.normal(size=2000), np.where(np.arange(2000) < 40, 9999, rng.normal(size=2000))]
    coding = Coding.fit(x).tamed(x)
    layer = coding.apply(x, "x")
    assert coding.tails == (1,) and np.abs(layer).max() < 15
    np.testing.assert_allclose(layer[40:].std(0), 1, atol=0.15)
    np.testing.assert_allclose(coding.invert(layer), x, 1e-5, 1e-5)

    alone = Coding.fit(x[:, 1:]).tamed(x[:, 1:])
    layer = alone.apply((grid := np.sinh(np.linspace(-12, 12, 4000)))[:, None], "x")
    density = np.exp(stats.norm.logpdf(layer[:, 0], scale=3) + alone.log_jacobians(layer))
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)


def test_a_classifier_goes_from_a_csv_to_a_table_in_its_words(tmp_path, capsys):
    TREES.assign(id=MIXED["tree_id"]).to_csv(tmp_path / "t.csv", index=False)
    words = "train", "gated-softmax", "--data", tmp_path / "t.csv", "--out", tmp_path / "run", "--label", "kind"
    assert command(*words, "--steps", 200, "--factors", 4, "--hidden", 2, "--learning-rate", 0.05) == 0
    assert "40 rows, 3 features (3 real), 2 classes in column kind" in capsys.readouterr().err
    ABC[["c", "b", "a"]].assign(id=MIXED["tree_id"])[:5].to_csv(tmp_path / "new.csv", index=False)
    assert command("predict", tmp_path / "run", "--data", tmp_path / "new.csv", "--out", tmp_path / "out.csv") == 0
    table, run = pd.read_csv(tmp_path / "out.csv"), gated_jax.load(tmp_path / "run")
    assert [*table] == ["id", "kind", "probabilities_elm", "probabilities_oak"]
    assert table[["id", "kind"]].values.tolist() == [
        *map(list, zip(MIXED["tree_id"][:5], TREES["kind"][:5], strict=True))
    ]
    assert run.evaluate(TREES)["test_error"] == 0
    pd.testing.assert_series_equal(run.predict_table(ABC[7:12])["kind"], TREES["kind"][7:12])
    capsys.readouterr()
    assert_refused(command(*words, "--ignore", "a"), capsys, "holds another run")


@pytest.mark.slow
def test_an_rbm_learns_a_frame_with_gaps_and_fills_and_samples_it(tmp_path):
    settings = recipes.Rbm(out=tmp_path, steps=1, hidden=2, components=2)
    run = gated_jax.train(settings, MIXED, progress=False)
    filled = run.predict_table(MIXED.assign(sick=None))
    assert filled["sick"].tolist() == MIXED["sick"].tolist() and filled["height"][5] > 3
    assert command("sample", tmp_path, "--count", 50) == 0
    samples = pd.read_csv(tmp_path / "samples.csv")
    assert samples.dtypes.equals(MIXED.dtypes[1:])
    assert all({*samples[name]} == {*MIXED[name]} for name in ("soil", "sick", "sex"))
    pairs = run.couplings()
    assert {*zip(pairs["first_name"], pairs["second_name"], strict=True)} == {*itertools.combinations(samples, 2)}


def test_the_figures_of_a_table_show_its_numbers_and_leave_its_words_as_they_are():
    data = MIXED.iloc[:, 1:].rename(columns={"height": "$\\tall$"})
    figures = plots.marginals(data, data[:10]), plots.correlations(data, data[:10])
    sick = [bar.get_height() for bar in figures[0].axes[3].patches]
    assert (sick, figures[0].axes[0].get_title()) == ([0.5] * 4, "$\\tall$")
    assert figures[1].axes[0].images[0].get_array()[1, 4] == pytest.approx(
        np.corrcoef(data["rings"], data["sex"])[0, 1]
    )
    confusion = plots.confusion(["a", "a", "$\\b$"], ["a", "$\\b$", "$\\b$"])
    assert [text.get_text() for text in confusion.axes[0].texts] == ["1", "0", "1", "1"]
    first, second = (line.get_xdata() for line in plots.clusters(ABC, GROUP).axes[0].lines)
    assert abs(first.mean() - second.mean()) == pytest.approx(6 * 3**0.5, abs=1)
    for figure in (*figures, confusion):
        figure.draw_without_rendering()  # which would fail on those names as mathematics
