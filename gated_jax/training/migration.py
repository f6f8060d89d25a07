"""Checkpoints of format 1, read as format 2. Only their JSON differs, and no other module knows that it did."""

import numpy as np

from gated_jax._types import Json

_INPUTS = {
    "key": "the random key's checksum",
    "sweep": "the sweep's checksum",
    "same_batches": "same_batches",
    "batch_size": "batch size",
    "data": "the data's checksum",
}
_DATA = "the training data's checksum"
_SELECTED_BY = {
    "gated-rbm": "train_relative_error",
    "gated-clustering": "reconstruction",
    "fcrbm": "train_relative_error",
    "rbm": "train_reconstruction_error",
    "dbn": "train_error",
    "memn2n": "train_error",
}


def migrated(spec: Json, step: int) -> Json:
    """A checkpoint's spec in today's format."""
    if spec["format"] > 1:
        return spec
    inputs = {name: spec["inputs"].get(old) for name, old in _INPUTS.items()} | {"keep_best": None}
    members = [{"member": index} for index in range(int(np.prod(spec["trees"]["healthy"]["shape"])))]
    spec = spec | {"inputs": inputs, "start": None, "kept": None, "members": members}
    if not {"recipe", "facts", _DATA} <= (given := spec["given"]).keys():
        return spec
    return spec | {
        "given": _of_recipe(given, spec["trees"]["params"], step),
        "selected_by": _SELECTED_BY.get(given["recipe"], "loss"),
    }


def _of_recipe(given: Json, model: Json, step: int) -> Json:
    kind, settings, preprocessing, data = given["recipe"], given["settings"], dict(given["facts"]), given[_DATA]
    if kind == "rbm":
        preprocessing["coding"] = _visible_coding(**preprocessing["coding"])
    if kind == "dbn":
        low, extent = preprocessing.pop("low"), preprocessing.pop("range")
        preprocessing["x"] = {"mean": low, "spread": extent, "kinds": ["bounded"] * np.size(low)}
    if kind == "memn2n":  # whose checksum left the stories out, and whose linear start counted among its steps
        kind, data = "qrn" if settings["network"] == "qrn" else kind, None
        preprocessing |= {"linear": True} if step <= settings["linear_steps"] else {}
    if kind == "ntm":
        layers = model["children"]["controller"]["children"]["0"], model["children"]["output"]
        (inputs, _), (_, outputs) = (layer["children"]["weights"]["shape"][-2:] for layer in layers)
        fed_back = settings["heads"] * settings["width"] + settings["hidden"] * (settings["controller"] == "lstm")
        preprocessing["channels"] = [inputs - fed_back, outputs]
    return {"recipe": kind, "revision": 0, "data": data, "settings": settings, "preprocessing": preprocessing}


def _visible_coding(shape: list[int], binary: list[int], levels: list[float], grey: bool, scaling: Json) -> Json:
    bits = np.array(binary, bool)
    mean, spread = np.full(len(bits), float(levels[0])), np.full(len(bits), float(levels[1] - levels[0]))
    mean[~bits], spread[~bits] = scaling["mean"], scaling["spread"]
    kinds = np.where(bits, "probability" if grey else "binary", np.where(spread > 0, "real", "constant"))
    arrays = {"mean": mean.reshape(shape), "spread": spread.reshape(shape), "kinds": kinds}
    return {name: array.tolist() for name, array in arrays.items()} | {"levels": levels}
