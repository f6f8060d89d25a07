"""A user's own model and recipe, which the tests install as a package would."""

import jax
import numpy as np

import gated_jax
from gated_jax import data, recipes, training


class Line(gated_jax.Node):
    weights: jax.Array
    bias: jax.Array


class Lines(recipes.Settings):
    """A linear regression."""

    kind = "line"

    rate: float = 0.05
    """Adam's rate."""


class LineRecipe(recipes.Recipe):
    settings: Lines
    x: data.Coding

    metric, baseline_name = "test_squared_error", "the mean"

    @classmethod
    def read(cls, path):
        return data.read_arrays(path, ("x", "y"))

    @classmethod
    def prepare(cls, settings, rows):
        return cls(settings, data.Coding.fit(rows["x"]))

    def encode(self, rows):
        return self.x.apply(rows["x"], "x"), rows["y"]

    def plan(self, train):
        def init(key):
            return Line(jax.random.normal(key, (train[0].shape[1], 1)), jax.numpy.zeros(1))

        learner = training.gradient(lambda key, line, rows: self.error(line, rows), recipes.adamw(self.settings.rate))
        return recipes.Plan(init, learner, train, 16)

    def error(self, line, rows):
        return ((rows[0] @ line.weights + line.bias - rows[1]) ** 2).mean()

    def score(self, line, rows):
        return float(self.error(line, rows))

    def baseline(self, train, test):
        return np.mean((test[1] - train[1].mean()) ** 2)

    def predict(self, line, inputs):
        return {"y": self.x.apply(inputs["x"], "x") @ line.weights + line.bias}


recipes.register(Lines, LineRecipe)
