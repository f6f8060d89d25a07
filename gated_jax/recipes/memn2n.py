"""The end-to-end memory network's recipe."""

import functools
from collections.abc import Callable
from typing import Any

import optax

from gated_jax._types import Json, Self
from gated_jax.data.rows import Arrays
from gated_jax.memory import memn2n
from gated_jax.memory.reading import Reading
from gated_jax.recipes.recipe import Phase, Plan
from gated_jax.recipes.settings import Memn2n
from gated_jax.recipes.stories import StoriesRecipe
from gated_jax.training import Learner, averaged

_LONG_START = 2500


class Memn2nRecipe(StoriesRecipe):
    """`linear` marks weights that have never had a softmax. The linear start is a phase, so a new run has none such."""

    settings: Memn2n
    linear: bool | None = None

    default_size, revision = 30, 2

    @classmethod
    def prepare(cls, settings: Any, data: Arrays) -> Self:
        steps = _LONG_START if len(data["questions"]) >= 5000 else 500
        return super().prepare(settings.with_defaults(linear_steps=steps), data)

    def reader(self) -> Callable[..., Reading]:
        return functools.partial(memn2n.read, linear=True) if self.linear else memn2n.read

    def plan(self, train: tuple) -> Plan:
        settings, steps = self.settings, self.settings.linear_steps or 0
        form: Json = {"words": self.words, "slots": settings.memory, "size": settings.size, "hops": settings.hops}
        form |= {"vocabulary": len(self.vocabulary), "tying": settings.tying, "gated": settings.network == "gated"}
        init = functools.partial(memn2n.init, **form)
        usual = self._learner(steps, share_of_rate=1.0, decay=0.1)
        # With the usual rate and decay, most seeds end in a local minimum on bAbI's task 16. A gentle start needs time.
        linear = self._learner(0, *((0.4, 0.0) if steps >= _LONG_START else (1.0, 0.1)))
        start = Phase("linear", Learner(linear.init, usual.step), steps)
        rows = self.prepared(memn2n.prepare, init, train)
        return Plan(init, usual, rows, settings.batch_size, [start], averaged=False)

    def _learner(self, first_step: int, share_of_rate: float, decay: float) -> Learner:
        """These numbers are all in its first state, so one compiled step serves both phases."""
        optimizer = optax.inject_hyperparams(self.optimizer)(share_of_rate, decay)
        init, step = memn2n.learner(optimizer, linear_steps=self.settings.linear_steps or 0)
        return averaged(Learner(lambda model: init(model)._replace(carry=first_step), step))
