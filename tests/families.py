"""A small model of each kind, with its loss or learner and a batch, for the tests of what all families share."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax

from gated_jax import gating, noise, recurrent, training
from gated_jax.energy import boltzmann, contrastive, rbm
from gated_jax.memory import memn2n, memnn, ntm, qrn
from gated_jax.relational import (
    PRESETS,
    clustering,
    conditional,
    four_way,
    gae,
    gated_softmax,
    hybrid,
    motion,
    pyramid,
    synchrony,
)
from tests.helpers import KEY, normal
from tests.memory.stories import MEMORY, QUESTION

X, Y, H, FRAMES = normal(0, 2, 5), normal(1, 2, 4), normal(2, 2, 3), normal(3, 2, 4, 5)
# In 32 bits, since JAX remembers an array's type from its first use, with or without x64.
BITS, LABEL, TEXT = np.float32(X > 0), np.int32([2, 0]), np.int32([[0, 1, 4, 2, 3], [3, 3, 1, 0, 2]])
STORIES = MEMORY[:, :, :2], QUESTION[:, :2], LABEL + 1


class Family(NamedTuple):
    init: Callable
    learner: training.Learner
    batch: object

    def shapes(self):
        """The model with no values, which needs nothing compiled."""
        return jax.eval_shape(self.init)


def family(init, *arguments, loss=None, learner=None, batch, **options):
    learner = learner or training.gradient(loss, SGD)
    return Family(functools.partial(init, KEY, *arguments, **options), learner, batch)


SGD = optax.sgd(0.01)
FAMILIES = {
    "gae": family(
        gating.factored,
        (5, 4, 3),
        factors=6,
        loss=functools.partial(gae.loss, x_noise=noise.gaussian(0.1), y_noise=noise.binarise),
        batch=(X, Y),
    ),
    "supervised": family(gating.tucker, (5, 4, 3), factors=2, loss=gae.supervised_loss, batch=(X, Y, H)),
    "synchrony": family(synchrony.init, (5, 4, 3), loss=synchrony.loss, batch=(X, Y)),
    "hybrid": family(PRESETS["dehghan-2014"].init, (5, 4, 3), factors=6, loss=hybrid.loss, batch=(X, Y, LABEL // 2)),
    "gated softmax": family(gated_softmax.init, (5, 3, 2), loss=gated_softmax.loss, batch=(X, LABEL)),
    "conditional": family(
        conditional.init,
        (5, 3, 2),
        factors=6,
        loss=functools.partial(conditional.walkback_loss, sweeps=2),
        batch=(BITS, LABEL),
    ),
    "clustering": family(clustering.init, (X, Y), hidden=3, factors=6, loss=clustering.loss, batch=(X, Y)),
    "four-way": family(four_way.init, (5, 4, 2, 3), factors=6, loss=four_way.loss, batch=(X, Y, LABEL)),
    "pyramid": family(pyramid.init, (5, 3), factors=6, loss=pyramid.prediction_loss, batch=FRAMES),
    "crbm": family(motion.crbm, (5, 3), order=4, learner=motion.learner(SGD), batch=(FRAMES, X)),
    "fcrbm": family(motion.fcrbm, (5, 3), order=4, styles=3, learner=motion.learner(SGD), batch=(FRAMES, H, X)),
    "cd": family(rbm.init, (5, 3), learner=contrastive.learner(SGD, contrastive.cd(2)), batch=BITS),
    "pcd": family(rbm.init, (5, 3), data=BITS, learner=contrastive.learner(SGD, contrastive.pcd(2)), batch=BITS),
    "tempering": family(rbm.init, (5, 3), learner=contrastive.learner(SGD, contrastive.tempering(2)), batch=BITS),
    "boltzmann": family(boltzmann.init, 5, 2, loss=boltzmann.loss, batch=BITS),
    "mrnn": family(recurrent.mrnn, (5, 3, 5), connections=2, loss=recurrent.loss, batch=TEXT),
    "truncated": family(
        recurrent.mlstm, (5, 3, 5), learner=recurrent.truncated(SGD, streams=2, length=3), batch=(FRAMES, TEXT[:, 1:])
    ),
    "ntm": family(
        ntm.init, 5, 5, hidden=(3,), slots=4, width=2, loss=ntm.loss, batch=(FRAMES, FRAMES > 0, TEXT[:, 1:] > 0)
    ),
    "memn2n": family(memn2n.init, 7, words=2, slots=3, hops=1, learner=memn2n.learner(SGD), batch=STORIES),
    "qrn": family(qrn.init, 7, words=2, layers=2, loss=qrn.loss, batch=STORIES),
    "memnn": family(memnn.init, 7, hops=1, loss=memnn.loss, batch=(*STORIES[:2], LABEL[:, None], LABEL[:, None])),
}
