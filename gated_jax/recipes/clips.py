"""What the recipes for sequences of frames share."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from gated_jax import training
from gated_jax._types import Json, Tree
from gated_jax.data import Coding, histories
from gated_jax.data.clips import given, read_clips
from gated_jax.data.rows import Arrays, shuffle, subsample, take
from gated_jax.errors import InputError
from gated_jax.recipes.blend import Autoregression, Blend, autoregression, blending
from gated_jax.recipes.recipe import Plan, Recipe
from gated_jax.relational import relative_error

HORIZON = 10

_MOST_SCORED, _MOST_CHECKED, _MOST_FITTED_VALUES = 20_000, 500, 20_000_000
_MOST_PLOTTED, _LEAST_SIDE = 120, 5
_SPARE = "validation_"


class Clips(NamedTuple):
    """Standardised clips, with each one's style. Those for training bring the `validation` clips along."""

    frames: list[np.ndarray]
    styles: np.ndarray
    validation: "Clips | None" = None


class ClipsRecipe(Recipe):
    """A subclass gives `prepare`, `network_plan`, `order` and `continued`. Errors are those of standardised columns.

    `reach` is the number of past frames that the linear model sees, where that is more than the network's `order`.
    The model is a `Blend`. That of a run begun before revision 2 is a bare network, and stays one.
    """

    x: Coding
    _: dataclasses.KW_ONLY
    reach: int | None = None

    metric, baseline_name = "test_relative_error", "repeating the last frame"
    revision = 2

    @property
    def order(self) -> int:
        """The past frames that the model needs."""
        raise NotImplementedError

    @property
    def span(self) -> int:
        """The past frames that it uses, if they are there."""
        return self.reach or self.order

    def network_plan(self, train: Clips) -> Plan:
        """How the network trains."""
        raise NotImplementedError

    def conditions(self, style: np.ndarray) -> tuple[np.ndarray, ...]:
        """What the network is given beside the past."""
        return ()

    def continued(self, network: Tree, frames: int, past: Any, *conditions: Any) -> Any:
        """The standardised frames that follow each past, by the network alone."""
        raise NotImplementedError

    @classmethod
    def read(cls, path: Path) -> Arrays:
        return read_clips(path, training=False)

    @classmethod
    def datasets(cls, settings: Any) -> tuple[Arrays, Arrays]:
        if settings.data is None:
            return super().datasets(settings)
        data = read_clips(Path(settings.data))
        return cls.split(data) if settings.test_data is None else (data, cls.read(Path(settings.test_data)))

    @classmethod
    def split(cls, data: Arrays) -> tuple[Arrays, Arrays]:
        """Holds out a tenth of each style's clips or, if a style has under 5, the last fifth of every clip."""
        _, clip, lengths = np.unique(data["clip"], return_inverse=True, return_counts=True)
        styles, shuffled = data["style"][lengths.cumsum() - 1], shuffle(len(lengths))
        groups = [shuffled[styles[shuffled] == style] for style in np.unique(styles)]
        if min(map(len, groups)) >= 5:
            held_out = np.isin(clip, np.concatenate([group[: max(len(group) // 10, 1)] for group in groups]))
        else:
            held_out = np.arange(len(clip)) >= (lengths.cumsum() - lengths // 5)[clip]
        return take(data, ~held_out), take(data, held_out)

    def split_validation(self, data: Arrays) -> tuple[Arrays, Arrays]:
        train, valid = super().split_validation(data)
        return train | {_SPARE + name: array for name, array in valid.items()}, valid

    def encode(self, data: Arrays) -> Clips:
        clips = self._standardised(data)
        self.baseline(clips, clips)  # which refuses clips that are too short, or that never change
        spare = {name.removeprefix(_SPARE): array for name, array in data.items() if name.startswith(_SPARE)}
        return clips._replace(validation=self._standardised(spare)) if spare else clips

    def summary(self, data: Arrays) -> str:
        clips, styles = len(np.unique(data["clip"])), np.unique(data["style"]).astype(str)
        named = f", in the styles {', '.join(styles)}" if len(styles) > 1 else ""
        return f"read {clips:,} clip{'s' * (clips > 1)} to train on, with frames of size {self.x.mean.size}{named}"

    def plan(self, train: Clips) -> Plan:
        """The network's share is set on validation frames. Once it is, the linear model may learn from those too."""
        plan, valid = self.network_plan(train), train.validation or train
        past, future, style = subsample(self.examples(valid), _MOST_CHECKED)
        linear = self._linear(train.frames)
        if train.validation:
            guess, linear = linear(past).astype(np.float32), self._linear(train.frames + valid.frames)
        else:  # training frames would flatter the network, so they leave it nothing to mend
            guess = future[:, 0]
        learner = blending(
            training.averaged(plan.learner),
            lambda network, *given: self.continued(network, 1, *given)[:, 0] * self._varies,
            (past[:, -self.order :], *self.conditions(style)),
            guess,
            future[:, 0],
        )

        def blended(make: Callable[[Any], Tree]) -> Callable[[Any], Blend]:
            return lambda start: Blend(make(start), linear, jnp.zeros((), jnp.float32))

        plan = plan._replace(learner=learner, averaged=False)
        if not plan.before:
            return plan._replace(init=blended(plan.init))
        return plan._replace(before=[*plan.before[:-1], plan.before[-1]._replace(then=blended(plan.before[-1].then))])

    def forecast(self, model: Tree, past: np.ndarray, style: np.ndarray, frames: int) -> Any:
        """The standardised frames that follow each past."""
        given = self.conditions(style)
        if not isinstance(model, Blend):
            return self.continued(model, frames, past[:, -self.order :], *given)
        for _ in range(frames):
            frame, latest = model.linear(past[:, -self.span :]), past[:, -self.order :]
            if share := float(model.share):
                frame += share * (np.asarray(self.continued(model.network, 1, latest, *given))[:, 0] - frame)
            past = np.concatenate([past, (frame * self._varies)[:, None]], 1, dtype=past.dtype)
        return past[:, -frames:]

    def examples(self, clips: Clips, ahead: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every run of `order` frames, within the `span` that ends with it, the frames `ahead` of it, and its style."""
        if max(map(len, clips.frames)) < (needed := self.order + ahead):
            raise InputError(
                f"a clip of {needed} frames is needed, in the training data and in what is held out or tested"
            )
        past, future, clip = histories(map(self._extended, clips.frames), self.span, ahead=ahead)
        return past, future, clips.styles[clip]

    def score(self, model: Tree, rows: Clips) -> float:
        past, future, style = self.examples(rows)
        blocks = [slice(start, start + _MOST_SCORED) for start in range(0, len(past), _MOST_SCORED)]
        guesses = np.concatenate([self.forecast(model, past[block], style[block], 1)[:, 0] for block in blocks])
        return relative_error(guesses * self._varies, future[:, 0])

    def baseline(self, train: Clips, test: Clips) -> float:
        past, future, _ = self.examples(test)
        return relative_error(past[:, -1], future[:, 0])

    def validate(self, model: Tree, rows: Clips) -> Json:
        """Of the network alone, which generates the samples. The linear model has seen these frames."""
        return super().validate(network_of(model), rows)

    def evaluate(self, model: Tree, data: Arrays) -> Json:
        rows = self.encode(data)
        metrics = {
            "test_relative_error": self.score(model, rows),
            "test_relative_error_last_frame": self.baseline(rows, rows),
        }
        if not isinstance(model, Blend):
            return metrics
        return metrics | {
            "test_relative_error_linear": self.score(model.replace(share=0.0), rows),
            "test_relative_error_network": self.score(model.network, rows),
            "network_share": float(model.share),
        }

    def plots(self, model: Tree, data: Arrays) -> Json:
        from gated_jax import plots

        clips, shape = self.encode(data), plots.image_shape(self.x.mean.shape)
        longest = int(np.argmax([*map(len, clips.frames)]))
        clip = clips.frames[longest][: self.order + _MOST_PLOTTED]
        past, future, style = self.examples(Clips([clip], clips.styles[[longest]]))
        true, forecasts = self.in_units(future[:, 0]), self.in_units(self.forecast(model, past, style, HORIZON))
        if min(shape) < _LEAST_SIDE:
            return {"A held-out clip, and forecasts of it.": plots.forecasts(true, forecasts)}
        rows = {"true": true[:HORIZON], "predicted": forecasts[0, : len(true)]}
        images = {name: row.reshape(-1, *shape) for name, row in rows.items()}
        return {f"What follows {self.order} held-out frames.": plots.image_rows(images, scale_of={"predicted": "true"})}

    def predict(self, model: Tree, inputs: dict[str, Any]) -> Arrays:
        return {"next": self.in_units(self.forecast(model, *self.endings(inputs), HORIZON))}

    def endings(self, inputs: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The last `span` standardised frames of each clip, and its style."""
        clips, styles, _ = self._standardised(given(inputs))
        if min(map(len, clips)) < self.order:
            raise InputError(f"each clip needs at least {self.order} frames to predict from")
        return np.array([self._extended(clip)[-self.span :] for clip in clips]), styles

    def in_units(self, frames: Any) -> np.ndarray:
        """`(..., features)` in the data's own units and shape."""
        return self.x.invert(frames).reshape(*frames.shape[:-1], *self.x.mean.shape)

    @property
    def _varies(self) -> np.ndarray:
        return self.x.spread.ravel() > 0

    def _extended(self, clip: np.ndarray) -> np.ndarray:
        """With frames made up before its start, at its first velocity."""
        return np.pad(clip, [(self.span - self.order, 0), (0, 0)], "reflect", reflect_type="odd")

    def _linear(self, clips: list[np.ndarray]) -> Autoregression:
        past, future, _ = histories(clips, self.span)
        rows = np.sort(shuffle(len(past))[: _MOST_FITTED_VALUES // past[0].size + 1])
        return autoregression(past[rows], future[rows, 0])

    def _standardised(self, data: Arrays) -> Clips:
        starts = np.unique(data["clip"], return_index=True)[1]
        return Clips(np.split(self.x.apply(data["x"], "a frame"), starts[1:]), data["style"][starts])


def network_of(model: Tree) -> Tree:
    """A run's model without its linear part."""
    return model.network if isinstance(model, Blend) else model
