"""Samples and predictions as a picture or a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gated_jax._atomic import replacing, write_text
from gated_jax.errors import InputError
from gated_jax.recipes.recipe import Arrays


def picture(arrays: Arrays) -> Any:
    """The samples as images, with a row for each class where they have one; or frames as curves over time."""
    from gated_jax import plots

    samples = arrays["samples"]
    if "frame" in arrays:
        return plots.traces(samples.reshape(len(samples), -1))
    images = samples.reshape(-1, *plots.image_shape(samples.shape[1:]))
    if "label" not in arrays:
        return plots.image_grid(images)
    counts = np.unique(arrays["label"], return_counts=True)[1]
    return plots.image_grid(images[np.argsort(arrays["label"], kind="stable")], columns=int(counts.max()))


_FORMATS: dict[str, Callable[[BinaryIO, Any], object]] = {
    ".png": lambda file, arrays: picture(arrays).savefig(file, format="png", dpi=150),
    ".npz": lambda file, arrays: np.savez(file, **arrays),
    ".npy": lambda file, arrays: np.save(file, arrays["samples"]),
    ".csv": lambda file, arrays: np.savetxt(
        file, arrays["samples"].reshape(len(arrays["samples"]), -1).astype(float), "%s", ","
    ),
}


def _animate(path: Path, arrays: Arrays) -> None:
    from gated_jax import plots

    seconds = float(arrays["frame_seconds"])
    stride = max(round(0.04 / seconds), 1)  # players slow down a GIF of more than 50 frames a second
    animation = plots.skeleton_animation(
        {"": arrays["samples"][::stride]}, arrays["parents"].tolist(), frame_seconds=stride * seconds
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    animation.save(path, "pillow")


def write_samples(path: Path, arrays: Arrays) -> None:
    """Writes text as it is, and other samples in the format that the path's suffix names."""
    if "text" in arrays:
        return write_text(path, str(arrays["text"]))
    if path.suffix.lower() == ".gif" and "parents" in arrays:
        return _animate(path, arrays)
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"cannot write samples to {path}: its name must end in {', '.join(_FORMATS)}")
    with replacing(path) as file:
        _FORMATS[path.suffix.lower()](file, arrays)


def write_predictions(path: Path, arrays: Arrays) -> str:
    """Writes text, or else an .npz under exactly this name, and says what it holds."""
    if "text" in arrays:
        write_text(path, str(arrays["text"]))
        return f"{len(str(arrays['text']).splitlines())} lines"
    with replacing(path) as file:
        _FORMATS[".npz"](file, arrays)
    return ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
