"""Hessian-free optimisation (Martens 2010), with structural damping (Martens and Sutskever 2011).

A step minimises `q(p) = g'p + p'(G + lambda I + lambda mu S)p / 2` by conjugate gradient, where G is the Gauss-Newton
matrix and S that of the hidden states' movement. It then walks back through the iterates while the true loss improves,
adapts lambda to how well q foretold that loss, and shortens the step until the loss falls.
"""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gated_jax._checks import check_counts
from gated_jax._precision import float_type
from gated_jax._sharding import split_rows
from gated_jax._types import Key, Leaf, Metrics, Scalar, Tree
from gated_jax.optim import preconditioners, trust
from gated_jax.optim.cg import Solution, Stop, conjugate_gradient
from gated_jax.optim.chunks import chunked_mean, fits
from gated_jax.optim.curvature import hessian, linearised, squared_distance
from gated_jax.optim.trust import Whole
from gated_jax.training.learner import Learner, State, cast_like

_WARM_START = 0.95
_DAMPING_RANGE = 1e-12, 1e12  # outside it, float32 could leave lambda stuck at 0 or infinity
_SHRINK, _TRIES, _SUFFICIENT = 0.8, 60, 0.01


class Memory(NamedTuple):
    """What one step leaves to the next: lambda, conjugate gradient's last iterate, and how it went."""

    damping: Leaf
    direction: Tree
    progress: trust.Progress


def hessian_free(
    forward: Callable[[Key, Tree, Tree], Tree],
    loss: Callable[[Tree, Tree], Array],
    *,
    damping: Scalar = 1.0,
    structural: Scalar | None = None,
    distance: Callable[[Tree, Tree], Array] = squared_distance,
    weight_decay: Scalar = 0.0,
    curvature: Literal["gauss-newton", "hessian"] = "gauss-newton",
    curvature_rows: int | None = None,
    chunk_rows: int | None = None,
    iterations: int = 50,
    precondition: bool | Literal["kronecker"] | None = None,
    tolerance: float | None = None,
) -> Learner:
    """Builds a Hessian-free learner (Martens 2010), with optional structural damping (Martens and Sutskever 2011).

    A step minimises `q(p) = g'p + p'(G + lambda I + lambda mu S)p / 2` by conjugate gradient. Here g is the gradient,
    G the Gauss-Newton matrix of the loss, and S that of the hidden states' `distance`. It then backtracks through the
    iterates while the loss improves, adapts the damping lambda, and shortens the step until the loss falls. A step is
    slow, so give `fit` a small `log_every`.

    It trains any pytree of floats, or the `nnx.Param`s of a Flax NNX model. One whose other variables change as it runs
    is refused, since a step runs it many times: put batch normalisation and dropout in evaluation mode first.

    Args:
        forward: `(key, params, batch) -> outputs` or, with `structural`, `(outputs, hiddens)`. One key serves a whole
            step, so any noise stays fixed in it.
        loss: `(outputs, batch) ->` the mean over the batch's rows. It should be convex in the outputs.
        damping: The first lambda. It is multiplied by 3/2 after a reduction ratio (the actual over the predicted
            change of the loss) under 1/4, and by 2/3 after one over 3/4.
        structural: mu, the weight of structural damping.
        distance: `(hiddens, old hiddens) ->` how far they moved; convex, and least where they are equal.
        weight_decay: Adds `weight_decay |params|^2 / 2` to the loss.
        curvature: The matrix G. The exact Hessian may not be positive, in which case conjugate gradient stops early.
        curvature_rows: The curvature comes from this many of the batch's first rows, and all else from the whole batch.
        chunk_rows: The most rows that pass through the model at once. If the curvature's rows fit in one chunk, the
            model is linearised once in a step; if not, once in each product.
        iterations: The most iterations that conjugate gradient takes in a step.
        precondition: `kronecker` approximates each array's curvature by a Kronecker product, from single examples'
            gradients. `True` is Martens's diagonal, `(mean squared gradient + lambda + weight_decay)^0.75`. Neither
            helps a recurrent network, so the default is `kronecker` or, with `structural`, none.
        tolerance: A step is idle if it could change the loss, or every weight, by no more than this fraction. Five idle
            steps in a row end the run. By default, the type's rounding error.

    Returns:
        A `Learner`, for `fit` or for a loop of your own. A step reports the `loss` before it, `damping`,
        `reduction_ratio`, `step_size` (0 if it was rejected), `cg_iterations`, and flags, which `fit` averages into
        fractions of steps: `cg_stop_...` for each `Stop`, `stopped_by_small_gain`, `stopped_by_small_step` and
        `stopped_by_not_finite`.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> from gated_jax import optim
        >>> x = jax.random.normal(jax.random.key(0), (32, 2))
        >>> learner = optim.hessian_free(
        ...     lambda key, w, batch: batch[0] @ w,
        ...     lambda outputs, batch: jnp.mean((outputs - batch[1]) ** 2) / 2,
        ...     precondition=False,
        ... )
        >>> state, step = learner.init(jnp.zeros(2)), jax.jit(learner.step)
        >>> for _ in range(10):
        ...     state, metrics = step(jax.random.key(1), state, (x, x @ jnp.array([2.0, -1.0])))
        >>> [round(w, 2) for w in state.params.tolist()]
        [2.0, -1.0]
    """
    if curvature not in ("gauss-newton", "hessian"):
        raise ValueError(f"`curvature` must be 'gauss-newton' or 'hessian', not {curvature!r}")
    if precondition is None:
        precondition = "kronecker" if structural is None else False
    if precondition not in ("kronecker", True, False):
        raise ValueError(f"`precondition` must be 'kronecker', True or False, not {precondition!r}")
    trust.check_damping(damping, tolerance)
    sizes = {"curvature_rows": curvature_rows, "chunk_rows": chunk_rows, "iterations": iterations}
    check_counts(**{name: size for name, size in sizes.items() if size is not None})

    def model(whole: Whole, key: Key, batch: Tree, weights: Tree) -> tuple[Tree, Tree]:
        outputs = trust.called(lambda params: forward(key, params, batch), whole, weights)
        return (outputs, None) if structural is None else outputs

    def decay(params: Tree) -> Array:
        return jnp.asarray(weight_decay / 2 * optax.tree.vdot(params, params))

    def objective(whole: Whole, params: Tree, key: Key, batch: Tree) -> Array:
        return jnp.asarray(loss(model(whole, key, batch, params)[0], batch) + decay(params), float_type(params))

    def curvature_of(whole: Whole, params: Tree, key: Key, batch: Tree) -> Callable[[Tree, Scalar], Tree]:
        """`(v, lambda) -> (G + lambda I + lambda mu S) v`."""
        exact = curvature == "hessian"
        (outputs, hiddens), push, pull = linearised(functools.partial(model, whole, key, batch), params)
        of_params = hessian(lambda params: objective(whole, params, key, batch) if exact else decay(params), params)
        of_outputs = optax.tree.zeros_like if exact else hessian(lambda outputs: loss(outputs, batch), outputs)
        of_hiddens = hessian(
            lambda new: jnp.zeros(()) if structural is None else distance(new, hiddens) * structural, hiddens
        )

        def product(v: Tree, damping: Scalar) -> Tree:
            total = optax.tree.add_scale(of_params(v), damping, v)
            if exact and structural is None:
                return total
            d_outputs, d_hiddens = push(v)
            return optax.tree.add(
                total, pull((of_outputs(d_outputs), optax.tree.scale(damping, of_hiddens(d_hiddens))))
            )

        return product

    def init(params: Tree) -> State:
        weights, _ = trust.weights_of(params)
        first = jnp.asarray(damping, float_type(weights))
        return State(params, Memory(first, optax.tree.zeros_like(weights), trust.Progress.start(weights)))

    def solved(
        whole: Whole, params: Tree, key: Key, few: Tree, grad: Tree, memory: Memory
    ) -> tuple[Solution, Callable[..., Tree]]:
        """Conjugate gradient's solution, and the product that it used."""

        def chunked(v: Tree, damping: Scalar) -> Tree:
            return chunked_mean(lambda *chunk: curvature_of(whole, params, *chunk)(v, damping), key, few, chunk_rows)

        def gradient(key: Key, rows: Tree) -> Tree:
            return jax.grad(objective, 1)(whole, params, key, rows)

        product = curvature_of(whole, params, key, few) if fits(few, chunk_rows) else chunked
        build = preconditioners.kronecker if precondition == "kronecker" else preconditioners.diagonal
        solution = conjugate_gradient(
            lambda v: product(v, memory.damping),
            optax.tree.scale(-1, grad),
            start=optax.tree.scale(_WARM_START, memory.direction),
            precondition=build(gradient, key, few, chunk_rows, memory.damping + weight_decay) if precondition else None,
            iterations=iterations,
        )
        return solution, product

    @jax.default_matmul_precision("highest")
    def step(key: Key, state: State, batch: Tree) -> tuple[State, Metrics]:
        (params, whole), memory = trust.weights_of(state.params), state.optimizer
        cost = functools.partial(objective, whole)
        few = batch if curvature_rows is None else split_rows(jax.tree.map(lambda a: a[:curvature_rows], batch))
        value, grad = chunked_mean(functools.partial(jax.value_and_grad(cost), params), key, batch, chunk_rows)

        def loss_after(move: Tree) -> Array:
            found = chunked_mean(functools.partial(cost, optax.tree.add(params, move)), key, batch, chunk_rows)
            return jnp.where(jnp.isfinite(found), found, jnp.inf)

        def work() -> tuple[Tree, Metrics]:
            solution, product = solved(whole, params, key, few, grad, memory)
            move, reached = _backtrack(loss_after, solution)
            slope = jnp.asarray(optax.tree.vdot(grad, move))
            foretold = slope + optax.tree.vdot(move, product(move, 0.0)) / 2
            ratio = trust.reduction_ratio(value, reached, foretold)
            idle = trust.idle_reason(params, move, value, reached, foretold, tolerance)
            size, lowered = _line_search(loss_after, move, value, reached, slope)
            adapted = jnp.clip(trust.adapted(memory.damping, ratio, factor=3 / 2), *_DAMPING_RANGE)
            new = Memory(
                jnp.where(idle > 0, jnp.minimum(memory.damping, adapted), adapted),
                optax.tree.where(size > 0, solution.x, optax.tree.zeros_like(params)),
                memory.progress.after(lowered, idle),
            )
            moved = optax.tree.where(size > 0, optax.tree.add_scale(params, size, move), params)
            stops = {f"cg_stop_{reason.name.lower()}": solution.stop == int(reason) for reason in Stop}
            metrics = {"reduction_ratio": ratio, "step_size": size, "cg_iterations": solution.iterations}
            return cast_like((params, memory), (moved, new)), metrics | stops

        (moved, new), metrics = trust.unless_over(memory.progress.is_over(value), work, (params, memory))
        metrics = {"loss": value, "damping": memory.damping, **metrics, **new.progress.flags()}
        return cast_like(state, State(whole(moved), new)), metrics

    return Learner(init, step)


def _backtrack(loss_after: Callable[[Tree], Array], solution: Solution) -> tuple[Tree, Array]:
    """From the last iterate, the first that its predecessor does not improve on, and the loss there."""

    def iterate(index: Array) -> Tree:
        return jax.tree.map(lambda leaf: leaf[index], solution.iterates)

    def try_earlier(carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        index, best, _ = carried
        found = loss_after(iterate(index - 1))
        better = (found < best) | jnp.isinf(best)
        return index - better, jnp.where(better, found, best), better

    first = solution.kept, jnp.array(jnp.inf, float_type(solution.x)), jnp.array(True)
    index, best, _ = jax.lax.while_loop(lambda carried: carried[2] & (carried[0] > 0), try_earlier, first)
    return iterate(index), best


def _line_search(
    loss_after: Callable[[Tree], Array], move: Tree, before: Array, after: Array, slope: Array
) -> tuple[Array, Array]:
    """The share of the move that lowers the loss enough, or 0, and the loss then."""

    def too_high(tries: Array, found: Array) -> Array:
        return ~(found <= before + _SUFFICIENT * _SHRINK**tries * jnp.minimum(slope, 0))

    def shorten(carried: tuple[Array, Array]) -> tuple[Array, Array]:
        return carried[0] + 1, loss_after(optax.tree.scale((_SHRINK ** (carried[0] + 1)).astype(after.dtype), move))

    tries, found = jax.lax.while_loop(lambda c: too_high(*c) & (c[0] < _TRIES), shorten, (jnp.zeros((), int), after))
    enough = (found < before) & ~too_high(tries, found)
    return jnp.where(enough, _SHRINK**tries, 0).astype(found.dtype), jnp.where(enough, found, before)
