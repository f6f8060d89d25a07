"""The query-reduction network's recipe."""

import functools
from collections.abc import Callable

from gated_jax import noise, training
from gated_jax._types import Json
from gated_jax.memory import qrn
from gated_jax.memory.reading import Reading
from gated_jax.recipes.recipe import Plan
from gated_jax.recipes.settings import Qrn
from gated_jax.recipes.stories import StoriesRecipe


class QrnRecipe(StoriesRecipe):
    settings: Qrn

    default_size = 50

    def reader(self) -> Callable[..., Reading]:
        return qrn.read

    def plan(self, train: tuple) -> Plan:
        form: Json = {"words": self.words, "size": self.settings.size, "layers": self.settings.hops}
        init = functools.partial(qrn.init, vocabulary=len(self.vocabulary), **form)
        learner = training.gradient(functools.partial(qrn.loss, noise=noise.dropout(0.1)), self.optimizer())
        return Plan(init, learner, self.prepared(qrn.prepare, init, train), self.settings.batch_size)
