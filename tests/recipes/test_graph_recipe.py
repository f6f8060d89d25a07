import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

import gated_jax
from gated_jax import recipes
from gated_jax.data import read_triples
from gated_jax.data.triples import Graph
from gated_jax.errors import InputError
from gated_jax.recipes.graph import GraphRecipe
from tests.helpers import assert_refused, command

ODD = pd.DataFrame(
    [("007", "is, in part", "NA"), ('a "b"', "#likes", "Zoë Ng"), ("7", "null", "1e3")],
    columns=["head", "relation", "tail"],
)
CLOCK = pd.DataFrame([(f"n{a}", f"plus {b}", f"n{(a + b) % 12}") for a in range(12) for b in range(12)])


@pytest.mark.parametrize(
    "save",
    [
        lambda path: path.write_text("".join("\t".join(row) + "\n" for row in ODD.to_numpy()), "utf-8"),
        lambda path: ODD.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n"),
        lambda path: ODD.to_csv(path, sep="\t", index=False, quoting=1),
        lambda path: ODD.to_csv(path, sep=";", header=False, index=False),
        lambda path: ODD[["head", "tail", "relation"]].set_axis(["Source", "Target", "Type"], axis=1).to_csv(path),
        lambda path: path.write_bytes(gzip.compress(ODD.to_csv(index=False).encode() + b"\n\n")),
        lambda path: ODD.to_parquet(path),
    ],
)
def test_names_stay_as_they_were_written(save, tmp_path):
    save(tmp_path / "graph")
    np.testing.assert_array_equal(read_triples(tmp_path / "graph")[""], ODD.to_numpy())


@pytest.mark.parametrize("separator", ["\t", ",", " "])
@pytest.mark.parametrize(
    "title", ["# title\n", "\ufeff#title\r\n", "# A graph, as of May, by Zoë, in 2020\n#\n\n" + "# licence\n" * 60]
)
@pytest.mark.parametrize(
    "lines", [["a r b", "#c r d"], ["#a r b", "c r d"], ["#source target type", "a b r", "c d r"]], ids=str
)
def test_comments_at_the_top_are_skipped_but_not_a_name_or_header_with_a_hash(lines, title, separator, tmp_path):
    (tmp_path / "graph").write_text(title + "\n".join(lines).replace(" ", separator), "utf-8", newline="")
    expected = [line.split() for line in (lines if len(lines) == 2 else ["a r b", "c r d"])]
    assert read_triples(tmp_path / "graph")[""].tolist() == expected


@pytest.mark.parametrize("form", [None, "zip", "gztar"])
def test_a_split_keeps_its_parts_and_training_never_has_a_triple_twice(form, tmp_path):
    (folder := tmp_path / "split").mkdir()
    for name, part in {
        "train": pd.concat([CLOCK[:100], CLOCK[:5]]),
        "dev": CLOCK[100:120],
        "test": CLOCK[120:],
    }.items():
        part.to_csv(folder / f"{name}.txt", sep="\t", header=False, index=False)
    settings = recipes.Graph(
        data=folder if form is None else tmp_path / shutil.make_archive(str(folder), form, tmp_path, "split")
    )
    data, test = GraphRecipe.datasets(settings)
    parts = *GraphRecipe.prepare(settings, data).split_validation(data), test
    assert [len(part["triples"]) for part in parts] == [100, 20, 24]


def test_a_header_of_unknown_words_leaves_every_part(tmp_path):
    for name, part in {"train": CLOCK[:120], "valid": CLOCK[120:130], "test": CLOCK[130:]}.items():
        part.to_csv(tmp_path / f"{name}.csv", header=["who", "does", "whom"], index=False)
    with pytest.warns(UserWarning, match="taken for a header"):
        data, test = GraphRecipe.datasets(recipes.Graph(data=tmp_path))
    assert (len(data["triples"]), len(data["entities"]), len(test["triples"])) == (130, 12, 14)


def test_a_short_test_file_loses_a_header_of_unknown_words_and_no_triple(tmp_path):
    recipe = GraphRecipe.prepare(recipes.Graph(), Graph.of(CLOCK.to_numpy())._asdict())
    for header in (["who", "does", "whom"], False):
        CLOCK.iloc[[13, 27]].to_csv(tmp_path / "test.csv", header=header, index=False)
        assert len(recipe.encode(recipe.read(tmp_path / "test.csv"))) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nc,d\n", "columns"),
        ("a,r,b\nc,,d\n", "triple 2 lacks a name"),
        (CLOCK[[0, 2]].assign(r="r").to_csv(header=False, index=False), "relations last"),
    ],
)
def test_what_is_no_graph_is_refused(text, message, tmp_path, capsys):
    (tmp_path / "graph.csv").write_text(text)
    assert_refused(
        command("train", "graph", "--data", tmp_path / "graph.csv", "--out", tmp_path / "run"), capsys, message
    )


def test_a_graph_is_learned_completed_in_any_place_and_put_in_a_report(tmp_path):
    train, test = (
        CLOCK.drop(index=range(1, 144, 13)),
        pd.concat([CLOCK[1::13], pd.DataFrame([("new", "plus 1", "n1")])]),
    )
    run = gated_jax.train(recipes.Graph(out=tmp_path / "run", rank=24, n3=0.05, steps=300), train, test_data=test)
    assert run.metrics["test_hits_at_1"] == 11 / 12 and run.metrics["test_triples_with_new_names"] == 1
    assert run.metrics["test_mrr_baseline"] < 0.3 and "by relation" in (run.directory / "report.html").read_text()

    (tmp_path / "asked.csv").write_text("n3,?,n8\nn0,plus 1,?\n?,plus 4,n6\n")
    assert command("predict", run.directory, "--data", tmp_path / "asked.csv", "--out", tmp_path / "out.csv") == 0
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found["answer_1"]) == ["plus 5", "n1", "n2"] and list(found["known_1"]) == [True, False, True]
    assert (found["probability_1"] > found["probability_2"]).all() and not found["known_2"].any()

    exported = run.predict(triples=[("n4", "plus 1", "n10")])
    assert list(exported["entity"]) == ["n10", "n4"]
    np.testing.assert_array_equal(exported["embedding"][1], run.model.core.filters(0)[run.recipe.entities.index("n4")])
    with pytest.raises(InputError, match="has no 'n99'"):
        run.predict(triples=[("n99", "plus 1", "?")])


def test_a_sampled_test_set_counts_no_other_test_triple_as_a_wrong_answer(monkeypatch):
    def graph(*tails):
        return Graph.of(np.array([("a", "likes", tail) for tail in tails]))._asdict()

    names = graph("b", "c", "d", "e")
    recipe = GraphRecipe.prepare(recipes.Graph(), names | {"triples": names["triples"][3:]})
    monkeypatch.setattr("gated_jax.recipes.graph._MOST_SCORES", len(recipe.entities))  # so one triple is ranked
    true_tails = np.float32([0, 1, 1, 1, 0])
    rows = recipe.encode(graph("b", "c", "d"))
    _, ranks = recipe._ranked(lambda heads, _: np.tile(true_tails, (len(heads), 1)), rows)
    assert ranks[0].tolist() == [1]  # a tie with the other two would make it 2
