"""What the recipes for sequences of frames share."""

from pathlib import Path
from typing import Any

import numpy as np

from gated_jax._types import Tree
from gated_jax.data import Coding, histories
from gated_jax.data.clips import given, read_clips
from gated_jax.data.rows import Arrays, shuffle, take
from gated_jax.errors import InputError
from gated_jax.recipes.recipe import Json, Recipe
from gated_jax.relational import relative_error

Clips = tuple[list[np.ndarray], np.ndarray]  # standardised, with each one's style

HORIZON = 10

_MOST_SCORED = 20_000


class ClipsRecipe(Recipe):
    """A subclass gives `prepare`, `plan`, `order` and `continued`. Errors are those of standardised columns."""

    x: Coding

    metric, baseline_name = "test_relative_error", "repeating the last frame"

    @property
    def order(self) -> int:
        """The past frames that the model needs."""
        raise NotImplementedError

    def continued(self, model: Tree, past: np.ndarray, style: np.ndarray, frames: int) -> Any:
        """The standardised frames that follow each past."""
        raise NotImplementedError

    @classmethod
    def read(cls, path: Path) -> Arrays:
        return read_clips(path)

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

    def encode(self, data: Arrays) -> Clips:
        clips = self._standardised(data)
        self.baseline(clips, clips)  # which refuses clips that are too short, or that never change
        return clips

    def examples(self, clips: Clips, ahead: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every run of `order` frames, the frames `ahead` of it, and its style."""
        if max(map(len, clips[0])) < (needed := self.order + ahead):
            raise InputError(
                f"a clip of {needed} frames is needed, in the training data and in what is held out or tested"
            )
        past, future, clip = histories(clips[0], self.order, ahead=ahead)
        return past, future, clips[1][clip]

    def score(self, model: Tree, rows: Clips) -> float:
        past, future, style = self.examples(rows)
        blocks = [slice(start, start + _MOST_SCORED) for start in range(0, len(past), _MOST_SCORED)]
        guesses = np.concatenate([self.continued(model, past[block], style[block], 1)[:, 0] for block in blocks])
        return relative_error(guesses * (self.x.spread.ravel() > 0), future[:, 0])

    def baseline(self, train: Clips, test: Clips) -> float:
        past, future, _ = self.examples(test)
        return relative_error(past[:, -1], future[:, 0])

    def evaluate(self, model: Tree, data: Arrays) -> Json:
        rows = self.encode(data)
        return {
            "test_relative_error": self.score(model, rows),
            "test_relative_error_last_frame": self.baseline(rows, rows),
        }

    def predict(self, model: Tree, inputs: dict[str, Any]) -> Arrays:
        return {"next": self.in_units(self.continued(model, *self.endings(inputs), HORIZON))}

    def endings(self, inputs: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The last `order` standardised frames of each clip, and its style."""
        clips, styles = self._standardised(given(inputs))
        if min(map(len, clips)) < self.order:
            raise InputError(f"each clip needs at least {self.order} frames to predict from")
        return np.array([clip[-self.order :] for clip in clips]), styles

    def in_units(self, frames: Any) -> np.ndarray:
        """`(..., features)` in the data's own units and shape."""
        return self.x.invert(frames).reshape(*frames.shape[:-1], *self.x.mean.shape)

    def _standardised(self, data: Arrays) -> Clips:
        starts = np.unique(data["clip"], return_index=True)[1]
        return np.split(self.x.apply(data["x"], "a frame"), starts[1:]), data["style"][starts]
