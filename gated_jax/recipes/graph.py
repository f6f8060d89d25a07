"""The knowledge graph's recipe."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import pandas as pd
from scipy import sparse

from gated_jax import gating
from gated_jax._types import Json, Self
from gated_jax.data import triples as files
from gated_jax.data.rows import Arrays, hold_out_rows, subsample
from gated_jax.data.schema import listed
from gated_jax.errors import InputError
from gated_jax.gating import Gate, Indices, X
from gated_jax.recipes.recipe import Plan, Recipe
from gated_jax.recipes.settings import Graph
from gated_jax.relational import graphs
from gated_jax.relational.ranking import SCORES_AT_ONCE, Answers, filtered_ranks

_ASKED, _TOP = "?", 10
_MOST_VALIDATED, _MOST_SCORES, _PATIENCE = 3000, 10**9, 10
_MOST_AVERAGED = 50_000  # entities: an average touches them all at every step


class GraphRecipe(Recipe):
    """Data is a `triples.Graph`, with the `validation` rows marked if the user chose them.

    `known` is the numbered triples of training and validation, compressed.
    """

    settings: Graph
    entities: tuple[str, ...]
    relations: tuple[str, ...]
    known: bytes

    metric, baseline_name, higher_is_better = "test_mrr", "each relation's commonest answers", True
    revision = 2

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, source: str) -> Arrays:
        return {"x": files.as_names(frame).astype(str)}

    @classmethod
    def read(cls, path: Path) -> Arrays:
        return files.Graph.of(_names_to_test(path))._asdict()

    @classmethod
    def read_inputs(cls, path: Path) -> dict[str, Any]:
        return {"triples": _names_to_test(path)}

    @classmethod
    def builtin(cls, settings: Any) -> tuple[Arrays, Arrays]:
        """Sums in a clock's arithmetic."""
        return cls.split(
            files.Graph.of(
                np.array([(f"{a}", f"plus {b}", f"{(a + b) % 60}") for a in range(60) for b in range(20)])
            )._asdict()
        )

    @classmethod
    def datasets(cls, settings: Graph) -> tuple[Arrays, Arrays]:
        if settings.data is None:
            return super().datasets(settings)
        parts = files.read_training_triples(settings.data)
        train = parts["train"]
        names = np.r_[train, parts["valid"]] if "valid" in parts else train
        if (names == _ASKED).any():
            raise InputError(f"{settings.data} has a {_ASKED} for a name: training needs whole triples")
        data = files.Graph.of(names)._asdict()
        kept = np.unique(data["triples"], axis=0, return_index=True)[1]  # or a test triple could also train
        data |= {"triples": data["triples"][kept]} | ({"validation": kept >= len(train)} if "valid" in parts else {})
        if settings.test_data:
            return data, cls.read(Path(settings.test_data))
        return (data, files.Graph.of(parts["test"])._asdict()) if "test" in parts else cls.split(data)

    @classmethod
    def split(cls, data: Arrays) -> tuple[Arrays, Arrays]:
        rest, held_out = hold_out_rows({name: data[name] for name in ("triples", "validation") if name in data})
        return data | rest, data | held_out

    def split_validation(self, data: Arrays) -> tuple[Arrays, Arrays]:
        if not (marked := data.get("validation", np.zeros(0, bool))).any():
            return super().split_validation(data)
        return data | {"triples": data["triples"][~marked]}, data | {"triples": data["triples"][marked]}

    @classmethod
    def prepare(cls, settings: Graph, data: Arrays) -> Self:
        entities, relations = (tuple(data[name].tolist()) for name in ("entities", "relations"))
        known = zlib.compress(data["triples"].T.astype("<i4").tobytes())
        return cls(settings.for_graph(len(entities), len(data["triples"])), entities, relations, known)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.entities), len(self.relations)

    @property
    def known_triples(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.known), "<i4").reshape(3, -1).T

    def summary(self, data: Arrays) -> str:
        return "read {:,} triples to learn from, of {:,} entities and {:,} relations".format(
            len(data["triples"]), *self.sizes
        )

    def encode(self, data: Arrays) -> np.ndarray:
        rows = files.Graph(data["triples"], data["entities"], data["relations"]).numbered(self.entities, self.relations)
        if (rows < 0).any(1).all():
            raise InputError("every triple has a name that training lacks")
        return rows[1:] if _has_header(rows) else rows

    def plan(self, train: np.ndarray) -> Plan:
        settings = self.settings
        assert settings.rank and settings.learning_rate and settings.n3 is not None
        learner = graphs.learner(
            optax.adagrad(settings.learning_rate, 0.0, 1e-20),
            model=settings.core,
            n3=settings.n3,
            relation_weight=settings.relation_weight,
            inverses=False,
            negatives=settings.negatives or None,
        )
        init = functools.partial(graphs.init, sizes=self.sizes, model=settings.core, rank=settings.rank)
        every = max(round(2 * len(train) / settings.batch_size, -2), 100)
        return Plan(
            jax.jit(init),
            learner,
            graphs.both_ways(train, len(self.relations)),
            2 * settings.batch_size,
            averaged=not settings.negatives or len(self.entities) <= _MOST_AVERAGED,
            evaluate_every=int(every),
            patience=_PATIENCE,
        )

    def score(self, model: Gate, rows: np.ndarray) -> float:
        _, ranks = self._ranked(functools.partial(graphs.tail_logits, model), rows)
        return float(np.mean(1 / ranks))

    def validate(self, model: Gate, rows: np.ndarray) -> Json:
        mrr = self.score(model, subsample(rows, min(_MOST_VALIDATED, _MOST_SCORES // 5 // len(self.entities))))
        return {"valid_loss": 1 - mrr, "valid_mrr": mrr}

    def baseline(self, train: np.ndarray, test: np.ndarray) -> float:
        _, relation, tail = graphs.both_ways(train, len(self.relations)).T
        shape = 2 * len(self.relations), len(self.entities)
        counts = sparse.csr_array((np.ones(len(tail), np.float32), (relation, tail)), shape)
        _, ranks = self._ranked(lambda _, asked: counts[asked].toarray(), test)
        return float(np.mean(1 / ranks))

    def evaluate(self, model: Gate, data: Arrays) -> Json:
        rows, ranks = self._ranked(functools.partial(graphs.tail_logits, model), self.encode(data))
        hits = {f"test_hits_at_{most}": float(np.mean(ranks <= most)) for most in (1, 3, 10)}
        counts = {"test_triples_ranked": len(rows), "test_triples_with_new_names": int((rows < 0).any(1).sum())}
        return (
            {"test_mrr": float(np.mean(1 / ranks))}
            | hits
            | counts
            | dict(zip(("entities", "relations"), self.sizes, strict=True))
        )

    def plots(self, model: Gate, data: Arrays) -> Json:
        from gated_jax import plots

        rows, ranks = self._ranked(functools.partial(graphs.tail_logits, model), self.encode(data))
        names = np.array([*self.relations, "(new)"], object)[rows[:, 1]]
        return {"The test triples' mean reciprocal rank, by relation.": plots.ranks_by_relation(ranks, names)}

    def predict(self, model: Gate, inputs: dict[str, Any]) -> Arrays:
        """For triples with a `?`, the likeliest answers. For whole ones, their entities' embeddings."""
        names = np.array(next(iter(inputs.values()), ()), str)
        if not inputs.keys() <= {"triples", "x"} or len(inputs) != 1 or names.shape[-1:] != (3,) or not names.size:
            raise InputError('give triples of names, such as triples=[("Paris", "capital of", "?")]')
        names = np.char.strip(names.reshape(-1, 3))
        rows, asked = files.Graph.of(names).numbered(self.entities, self.relations), names == _ASKED
        if _has_header(rows) and not asked[0].any():
            names, rows, asked = names[1:], rows[1:], asked[1:]
        if not asked.any():
            return self.embeddings(model, np.unique(names[:, ::2]))
        for row in np.flatnonzero(asked.sum(1) != 1)[:1]:
            raise InputError(f"triple {row + 1} must have one {_ASKED}, for what to predict: {', '.join(names[row])}")
        _refuse(names[(rows < 0) & ~asked])
        found = [self._completed(model, rows[asked[:, place]], place) for place in range(3) if asked[:, place].any()]
        order = np.argsort(np.argsort(asked.argmax(1), kind="stable"))
        answers = {name: np.concatenate([each[name] for each in found])[order] for name in found[0]}
        return dict(zip(("head", "relation", "tail"), names.T, strict=True)) | answers

    def embeddings(self, model: Any, names: np.ndarray) -> Arrays:
        """Each `entity` and its `embedding`. A complex one has its real parts first."""
        _refuse(names[(rows := pd.Index(self.entities).get_indexer(names)) < 0])
        return {"entity": names, "embedding": np.asarray(model.core.filters(X))[rows]}

    def _ranked(self, scores: Callable[..., Any], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are ranked, and the ranks of their tails and heads.

        That is a sample where ranking all would take minutes. The rest still count as true triples, and are filtered.
        """
        sample = subsample(rows, _MOST_SCORES // len(self.entities))
        return sample, filtered_ranks(scores, sample, np.r_[self.known_triples, rows], self.sizes)

    def _completed(self, model: Gate, rows: np.ndarray, place: int) -> Arrays:
        """The best answers for one place. Where there are under ten, the rest are blank."""
        head, relation, tail = rows.T
        pairs = [(tail, relation), (head, tail), (head, relation)][place]
        known, choices = (
            Answers(self.known_triples[:, [(2, 1, 0), (0, 2, 1), (0, 1, 2)][place]]),
            np.array(self.relations if place == 1 else self.entities),
        )
        found: Arrays = {"answer": np.full((len(rows), _TOP), "", choices.dtype)}
        found |= {"probability": np.zeros((len(rows), _TOP), np.float32), "known": np.zeros((len(rows), _TOP), bool)}
        for start in range(0, len(rows), size := max(SCORES_AT_ONCE // len(choices), 1)):
            first, second = (each[start : start + size] for each in pairs)
            if place == 1:
                logits = gating.drive(model, Indices(first), Indices(second), None)[:, : len(choices)]
            else:
                logits = graphs.tail_logits(model, first, second + len(self.relations) * (place == 0))
            chances, best = jax.device_get(jax.lax.top_k(jax.nn.softmax(logits), min(_TOP, len(choices))))
            is_known, block = np.zeros(logits.shape, bool), np.s_[start : start + size, : best.shape[1]]
            is_known[known.of(first, second)] = True
            found["answer"][block], found["probability"][block] = choices[best], chances
            found["known"][block] = np.take_along_axis(is_known, best, 1)
        return found


def _names_to_test(path: Path) -> np.ndarray:
    parts = files.read_triples(path)
    if (names := parts.get("test", parts.get(""))) is None:
        raise InputError(f"{path} has no file named test: give one of its files")
    return names


def _has_header(rows: np.ndarray) -> bool:
    """Whether numbered triples start with a line of three names that training lacks."""
    return len(rows) > 1 and bool((rows[0] < 0).all())


def _refuse(unknown: np.ndarray) -> None:
    if len(unknown):
        raise InputError(f"the training graph has no {listed(map(repr, np.unique(unknown).tolist()))}")
