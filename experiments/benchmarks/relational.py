"""A training step of each other gated model."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from experiments.benchmarks.gae import torch_errors, torch_o, torch_pre_activation, torch_rebuilding
from experiments.benchmarks.timing import Case
from experiments.benchmarks.torch_peer import draw, normal, training_case
from gated_jax import gating, noise
from gated_jax.energy import contrastive
from gated_jax.gating import H, X, Y
from gated_jax.relational import (
    clustering,
    conditional,
    four_way,
    gae,
    gated_softmax,
    grbm,
    hybrid,
    motion,
    pyramid,
    synchrony,
)

ROWS = 2000


def contrast(key: Any, model: Any, batch: Any) -> Any:
    return contrastive.loss(key, model.given(*batch[:-1]), batch[-1], mean_field=True)


def torch_contrast(gate: Any, context: Tensor, v: Tensor, visible_bias: Tensor, hidden_bias: Tensor) -> Tensor:
    """CD-1 with mean-field Gaussian units, given the factors of the context."""
    of_v, of_h = gate.core.filters(Y), gate.core.filters(H)

    def free_energy(v: Tensor) -> tuple[Tensor, Tensor]:
        a = (v @ of_v * context) @ of_h.T + hidden_bias
        return ((v / 2 - visible_bias) * v).sum() - functional.softplus(a).sum(), a

    positive, a = free_energy(v)
    with torch.no_grad():
        negatives = (draw(a) @ of_h * context) @ of_v.T + visible_bias
    return (positive - free_energy(negatives)[0]) / len(v)


def gated_rbm(width: int, hidden: int, factors: int) -> tuple:
    def loss(gate: Any, x: Tensor, y: Tensor) -> Tensor:
        return torch_contrast(gate, x @ gate.core.filters(X), y, *gate.biases[Y:])

    def init(key: Any) -> Any:
        return grbm.gated_rbm(gating.factored(key, (width, width, hidden), factors=factors))

    return "gated RBM, CD-1", init, contrast, loss, (normal(ROWS, width), normal(ROWS, width))


def fcrbm(width: int, hidden: int, factors: int) -> tuple:
    def loss(model: Any, past: Tensor, style: Tensor, frame: Tensor) -> Tensor:
        context = style @ model.style_features @ model.gate.core.filters(X)
        biases = (
            functional.linear(past.flatten(1) @ core.filters(X) * context, core.filters(Y), bias)
            for core, bias in zip((model.to_visible, model.to_hidden), model.gate.biases[Y:], strict=True)
        )
        return torch_contrast(model.gate, context, frame, *biases)

    init = functools.partial(motion.fcrbm, sizes=(width, hidden), order=3, styles=5, factors=factors)
    styles = np.eye(5, dtype=np.float32)[np.arange(ROWS) % 5]
    return "FCRBM of order 3", init, contrast, loss, (normal(ROWS, 3, width), styles, normal(ROWS, width))


def softmax(width: int, hidden: int, factors: int) -> tuple:
    def loss(gate: Any, x: Tensor, label: Tensor) -> Tensor:
        a = torch_pre_activation(gate, H, (x @ gate.core.filters(X))[:, None] * gate.core.filters(Y))
        return functional.cross_entropy(functional.softplus(a).sum(2) + gate.biases[Y], label)

    init = functools.partial(gated_softmax.init, sizes=(width, 10, hidden), factors=factors)
    return "gated softmax, 10 classes", init, gated_softmax.loss, loss, (normal(ROWS, width), np.arange(ROWS) % 10)


def clusters(width: int, hidden: int, factors: int) -> tuple:
    def loss(model: Any, x: Tensor) -> Tensor:
        (sorter,), (centres,), (gate,) = model.sorters, model.centres, model.gates
        logits = torch.addmm(sorter.bias, x, sorter.weights)
        tried = logits.topk(3).indices
        offsets, scales = (
            x[:, None] - functional.embedding(tried, centres),
            functional.embedding(tried, gate.core.filters(Y)),
        )
        h = functional.softplus(torch_pre_activation(gate, H, offsets @ gate.core.filters(X) * scales))
        rebuilding = (torch_pre_activation(gate, X, h @ gate.core.filters(H) * scales) - offsets).square().sum(2) / 2
        costs = rebuilding + offsets.square().sum(2) / 2 - logits.log_softmax(1).gather(1, tried)
        return ((-rebuilding.detach()).softmax(1) * costs).sum() / len(x)

    init = functools.partial(clustering.init, centres=[0.3 * normal(10, width)], hidden=hidden, factors=factors)
    return "gated clustering, 10 clusters", init, clustering.loss, loss, (normal(ROWS, width),)


def two_layers(width: int, hidden: int, factors: int) -> tuple:
    def q(gate: Any, x: Tensor, h: Tensor) -> Tensor:
        return torch_pre_activation(gate, Y, (x @ gate.core.filters(X)) * (h @ gate.core.filters(H)))

    def loss(model: Any, frames: Tensor) -> Tensor:
        (low, high), xs = model, list(frames[:, :3].unbind(1))
        ms = [4 * torch_o(low, *xs[:2]) - 2]
        for _ in range(3):
            ms.append(4 * torch_o(low, *xs[-2:]) - 2)
            xs.append(q(low, xs[-1], (q(high, ms[-1], torch_o(high, *ms[-2:])) + 2) / 4))
        return functional.mse_loss(torch.stack(xs[3:], 1), frames[:, 3:], reduction="sum") / (6 * len(frames))

    def ours(key: Any, model: Any, batch: Any) -> Any:
        return pyramid.prediction_loss(key, model, *batch)

    init = functools.partial(pyramid.init, sizes=(width, hidden, hidden), factors=factors)
    return "pyramid of 2 layers, 3 frames ahead", init, ours, loss, (normal(ROWS, 6, width),)


def class_conditional(width: int, hidden: int, factors: int) -> tuple:
    def loss(gate: Any, x: Tensor, label: Tensor) -> Tensor:
        scales, state, costs = functional.embedding(label, gate.core.filters(Y)), x, []
        for _ in range(5):
            h = torch_pre_activation(gate, H, state @ gate.core.filters(X) * scales).relu()
            state = draw(a := torch_pre_activation(gate, X, h @ gate.core.filters(H) * scales))
            costs.append(functional.binary_cross_entropy_with_logits(a, x, reduction="sum"))
        return torch.stack(costs).mean() / len(x)

    init = functools.partial(conditional.init, sizes=(width, 10, hidden), factors=factors)
    data = (normal(ROWS, width) > 0).astype(np.float32), np.arange(ROWS) % 10
    ours = functools.partial(conditional.walkback_loss, noise=noise.clean)
    return "class-conditional autoencoder, 5 sweeps", init, ours, loss, data


def hybrid_loss(width: int, hidden: int, factors: int) -> tuple:
    def loss(model: Any, x: Tensor, y: Tensor, label: Tensor) -> Tensor:
        rebuilding, h = torch_rebuilding(model.gate, x, y)
        logits = torch.addmm(model.classifier.bias, h, model.classifier.weights)
        return rebuilding + functional.cross_entropy(logits, label)

    def init(key: Any) -> Any:
        return hybrid.init(key, gating.factored(key, (width, width, hidden), factors=factors))

    return "hybrid loss", init, hybrid.loss, loss, (normal(ROWS, width), normal(ROWS, width), np.arange(ROWS) % 2)


def four_layers(width: int, hidden: int, factors: int) -> tuple:
    def loss(gate: Any, past: Tensor, frame: Tensor, label: Tensor) -> Tensor:
        (of_past, of_frame, of_h, of_label), (_, frame_bias, h_bias, label_bias) = gate.core.inward, gate.biases
        before, now, named = past @ of_past, frame @ of_frame, functional.embedding(label, of_label)

        def potential(product: Tensor) -> Tensor:
            return functional.softplus(functional.linear(product, of_h, h_bias)).sum()

        with torch.no_grad():  # from zeros, the hidden units feel their biases alone
            down = [draw(h_bias.expand(len(past), -1)) @ of_h * before for _ in range(2)]
            dreamt = functional.linear(down[0] * named, of_frame, frame_bias)
            logits = functional.linear(down[1] * now, of_label, label_bias)
            guess = (logits - (-torch.rand_like(logits).log()).log()).argmax(1)
        own = ((frame / 2 - frame_bias) * frame - (dreamt / 2 - frame_bias) * dreamt).sum()
        own += (label_bias[guess] - label_bias[label]).sum()
        negative = potential(dreamt @ of_frame * before * named) + potential(of_label[guess] * before * now)
        return (own + negative - 2 * potential(before * now * named)) / len(past)

    init = functools.partial(four_way.init, sizes=(width, width, hidden, 10), factors=factors)
    return (
        "four-way RBM, 10 classes",
        init,
        four_way.loss,
        loss,
        (normal(ROWS, width), normal(ROWS, width), np.arange(ROWS) % 10),
    )


def synchrony_case(width: int, factors: int, batch_size: int, steps: int) -> Case:
    def loss(gate: Any, x: Tensor, y: Tensor) -> Tensor:
        of_x, of_y = gate.core.inward[:H]
        fx, fy = x @ of_x, y @ of_y
        h = torch.addcmul(gate.biases[H], fx, fy).sigmoid()
        slopes = (h * (1 - h)).square() * (fy.square() * of_x.square().sum(0) + fx.square() * of_y.square().sum(0))
        return (torch_errors(gate, x, y, fx, fy, h) + slopes.sum()) / (2 * len(x))

    init = functools.partial(synchrony.init, sizes=(width, width, factors))
    name, pairs = f"synchrony autoencoder, {width} inputs, {factors} factors", [normal(ROWS, width) for _ in "xy"]
    return training_case(name, init, synchrony.loss, loss, pairs, batch_size, steps, compiled=True)


def convolutional_case(side: int, window: int, maps: int, factors: int, batch_size: int, steps: int) -> Case:
    def loss(gate: Any, *images: Tensor) -> Tensor:
        pair = [image.permute(0, 3, 1, 2) for image in images]
        kernels = [gate.core.filters(layer).T.reshape(factors, 1, window, window) for layer in (X, Y)]
        fx, fy = (
            functional.conv2d(*each, padding="same").permute(0, 2, 3, 1) for each in zip(pair, kernels, strict=True)
        )
        fh = torch_pre_activation(gate, H, fx * fy).sigmoid() @ gate.core.filters(H)
        rebuilt = (
            functional.conv_transpose2d(
                (other * fh).permute(0, 3, 1, 2), kernels[layer], gate.biases[layer], padding=window // 2
            )
            for layer, other in ((X, fy), (Y, fx))
        )
        return torch.stack([*map(functional.mse_loss, rebuilt, pair)]).mean()

    init = functools.partial(gating.convolutional, sizes=(1, 1, maps), factors=factors, window=(window, window))
    name = f"convolutional gate, images of {side} x {side}, window {window}, {maps} maps, {factors} factors"
    return training_case(
        name, init, gae.loss, loss, [normal(200, side, side, 1) for _ in "xy"], batch_size, steps, compiled=True
    )


def case(model: Callable[..., tuple], width: int, hidden: int, factors: int, batch_size: int, steps: int) -> Case:
    name, init, loss, torch_loss, data = model(width, hidden, factors)
    name += f", {width} inputs, {hidden} hidden, {factors} factors"
    return training_case(name, init, loss, torch_loss, data, batch_size, steps, compiled=True)


def cases() -> Iterator[Case]:
    for model in (gated_rbm, fcrbm, softmax, clusters, two_layers, class_conditional, hybrid_loss, four_layers):
        yield case(model, 169, 100, 200, 100, 100)
        yield case(model, 23, 11, 37, 31, 300)
    yield synchrony_case(169, 200, 100, 100)
    yield synchrony_case(23, 37, 31, 300)
    yield convolutional_case(64, 9, 32, 64, 8, 3)
    yield convolutional_case(19, 5, 7, 11, 3, 50)
