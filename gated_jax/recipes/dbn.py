"""The deep belief network's recipe.

Up-down generates better and back-propagation classifies better, so the greedy stack is tuned both ways. The model is a
dict of the two networks, `generator` and `classifier`.
"""

import functools

import jax
import numpy as np

from gated_jax import noise, training
from gated_jax._types import Key, Metrics, Self, Tree
from gated_jax.data import Coding
from gated_jax.data.rows import Arrays
from gated_jax.energy import dbn
from gated_jax.recipes.classifier import ClassifierRecipe, Labelled, classes_of, error
from gated_jax.recipes.recipe import Json, Phase, Plan, adamw
from gated_jax.recipes.settings import Dbn

Networks = dict[str, dbn.DBN]


class DbnRecipe(ClassifierRecipe):
    settings: Dbn

    @classmethod
    def prepare(cls, settings: Dbn, data: Arrays) -> Self:
        width = int(np.clip(3 * data["x"][0].size, 50, 500))
        settings = settings.with_defaults(layers=(width, width, 4 * width), learning_rate=min(1.5 / width, 0.01))
        return cls(settings, Coding.bounded(data["x"]), classes_of(data["label"]))

    def plan(self, train: Labelled) -> Plan:
        settings, x = self.settings, train[0]
        assert settings.layers and settings.learning_rate
        init = functools.partial(dbn.init, sizes=(x.shape[1], *settings.layers), classes=len(self.classes), data=x)
        learners = dbn.greedy_learners(len(settings.layers), settings.layer_steps, rate=30 * settings.learning_rate)
        *lower, top = (Phase(f"layer{depth}", each, settings.layer_steps) for depth, each in enumerate(learners, 1))
        top = top._replace(then=lambda network: {"generator": dbn.untied(network), "classifier": network})
        learner = training.gradient(_fine_tuning_loss, adamw(settings.learning_rate / 10, 0.05))
        return Plan(init, learner, train, settings.batch_size, [*lower, top])

    def probabilities(self, model: Networks, x: np.ndarray) -> np.ndarray:
        return np.asarray(_probabilities(model["classifier"], x))

    def evaluate(self, model: Networks, data: Arrays) -> Json:
        x, label = self.encode(data)
        up_down = np.asarray(_probabilities(model["generator"], x)).argmax(1)
        return {"test_error": self.score(model, (x, label)), "test_error_up_down": error(up_down, label)}

    def plots(self, model: Networks, data: Arrays) -> Json:
        from gated_jax import plots

        weights, shape = model["generator"].layers[0].weights, plots.image_shape(self.x.mean.shape)
        drawn = {"The first layer's weights.": plots.filters(weights, shape)}
        if len(self.classes) <= 20:
            generated = self.sample(model, jax.random.key(0), 12 * len(self.classes))
            drawn["Independent samples, with a row for each class."] = plots.generated(generated)
        return drawn

    def sample(self, model: Networks, key: Key, count: int = 100) -> Arrays:
        """The classes take turns."""
        label = np.arange(count) % len(self.classes)
        means = dbn.sample(key, model["generator"], count, label=label)
        return {"samples": self.x.invert(means), "label": np.array(self.classes)[label]}


def _fine_tuning_loss(key: Key, networks: Networks, batch: Tree) -> tuple[jax.Array, Metrics]:
    generator_key, classifier_key = jax.random.split(key)
    generating, metrics = dbn.up_down_loss(generator_key, networks["generator"], batch)
    classifying, _ = dbn.discriminative_loss(classifier_key, networks["classifier"], batch, noise=noise.dropout(0.2))
    return generating + classifying, {"wake": metrics["wake"], "cross_entropy": classifying}


@jax.jit
def _probabilities(network: dbn.DBN, x: jax.Array) -> jax.Array:
    return jax.nn.softmax(jax.lax.map(functools.partial(dbn.logits, network), x, batch_size=100))
