"""The deep belief network's recipe.

Up-down generates better and back-propagation classifies better, so the greedy stack is tuned both ways. The model is a
dict of the two networks, `generator` and `classifier`.
"""

import functools

import jax
import numpy as np

from gated_jax import noise, training, units
from gated_jax._types import Json, Key, Metrics, Self, Tree
from gated_jax.data import Coding
from gated_jax.data.coding import without_gaps
from gated_jax.data.rows import Arrays, subsample
from gated_jax.data.schema import Schema
from gated_jax.energy import dbn
from gated_jax.recipes.classifier import ClassifierRecipe, Labelled, classes_of, error
from gated_jax.recipes.recipe import Phase, Plan, adamw
from gated_jax.recipes.settings import Dbn
from gated_jax.recipes.tabular import for_rows, visible_units

Networks = dict[str, dbn.DBN]


class DbnRecipe(ClassifierRecipe):
    settings: Dbn

    @classmethod
    def prepare(cls, settings: Dbn, data: Arrays, schema: Schema | None = None) -> Self:
        coding = Coding.for_features(
            without_gaps(data["x"]), settings.visible, images=not (schema and schema.has_words)
        )
        coding = for_rows(coding, data["x"], schema)
        # Many units over a few real columns leave the top layer with modes that no data is near.
        width = int(np.clip(3 * len(coding.columns()), 20 if "real" in coding.kinds else 50, 500))
        settings = settings.with_defaults(layers=(width, width, 4 * width), learning_rate=min(1.5 / width, 0.01))
        return cls(settings, coding, classes_of(data["label"]), schema=schema).with_logistic(data)

    @property
    def real_columns(self) -> int:
        return len(self.x.columns("real"))

    @property
    def visible(self) -> units.Units:
        return visible_units(self.x)

    def plan(self, train: Labelled) -> Plan:
        settings, x = self.settings, train[0]
        assert settings.layers and settings.learning_rate
        sizes, rate = (x.shape[1], *settings.layers), settings.learning_rate
        init = functools.partial(dbn.init, sizes=sizes, classes=len(self.classes), visible=self.visible, data=x)
        real_rate = 20 * rate / sizes[0] ** 0.5 if self.real_columns else None
        learners = dbn.greedy_learners(len(settings.layers), settings.layer_steps, rate=30 * rate, real_rate=real_rate)
        *lower, top = (Phase(f"layer{depth}", each, settings.layer_steps) for depth, each in enumerate(learners, 1))
        top = top._replace(then=lambda network: {"generator": dbn.untied(network), "classifier": network})
        learner = training.gradient(_fine_tuning_loss, adamw(rate / 10, 0.05))
        return Plan(init, learner, train, settings.batch_size, [*lower, top])

    def probabilities(self, model: Networks, x: np.ndarray) -> np.ndarray:
        return np.asarray(_probabilities(model["classifier"], x))

    def evaluate(self, model: Networks, data: Arrays) -> Json:
        x, label = self.encode(data)
        up_down = np.asarray(_probabilities(model["generator"], x)).argmax(1)
        others = {"test_error_up_down": error(up_down, label), "gaussian_columns": self.real_columns}
        return super().evaluate(model, data) | others

    def plots(self, model: Networks, data: Arrays) -> Json:
        from gated_jax import plots

        weights, shape = model["generator"].layers[0].weights, plots.image_shape(self.x.mean.shape)
        drawn = {"The first layer's weights.": plots.filters(self.x.in_columns(weights.T).T, shape)}
        if len(self.classes) <= 20:
            generated = self.sample(model, jax.random.key(0), 12 * len(self.classes))
            drawn["Independent samples, with a row for each class."] = plots.generated(generated)
        return drawn

    def table_plots(self, model: Networks, data: Arrays, test: Arrays) -> Json:
        label = np.searchsorted(self.classes, np.resize(subsample(data["label"], 500), 500))  # in the data's shares
        samples = self._generated(model, jax.random.key(0), label)
        return super().table_plots(model, data, test) | self.beside_samples(data, samples)

    def sample(self, model: Networks, key: Key, count: int = 100) -> Arrays:
        """The classes take turns."""
        label = np.arange(count) % len(self.classes)
        return {"samples": self._generated(model, key, label), "label": np.array(self.classes)[label]}

    def _generated(self, model: Networks, key: Key, label: np.ndarray) -> np.ndarray:
        """Images are means. Other rows are drawn, to have the data's spread."""
        sweeps = 5000 if self.real_columns else 1000  # annealed faster, chains can stick far out in the data's tails
        drawn = self.real_columns or (self.schema and any(each.kind != "real" for each in self.schema.features))
        layer = dbn.sample(key, model["generator"], len(label), label=label, sweeps=sweeps, mean=not drawn)
        return self.x.invert(layer)


def _fine_tuning_loss(key: Key, networks: Networks, batch: Tree) -> tuple[jax.Array, Metrics]:
    generator_key, classifier_key = jax.random.split(key)
    generating, metrics = dbn.up_down_loss(generator_key, networks["generator"], batch)
    classifying, _ = dbn.discriminative_loss(classifier_key, networks["classifier"], batch, noise=noise.dropout(0.2))
    return generating + classifying, {"wake": metrics["wake"], "cross_entropy": classifying}


@jax.jit
def _probabilities(network: dbn.DBN, x: jax.Array) -> jax.Array:
    return jax.nn.softmax(jax.lax.map(functools.partial(dbn.logits, network), x, batch_size=100))
