"""Checkpoints: `RUN/checkpoints/STEP/`, an Orbax folder of arrays and a JSON spec that says what they are.

The spec's checksum is what tells a whole checkpoint from a damaged one: Orbax reads a lost file as zeros.
"""

import contextlib
import logging
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from gated_jax._types import Tree, from_host, to_host
from gated_jax.errors import RunError
from gated_jax.training.checksum import checksum
from gated_jax.training.folder import CHECKPOINTS
from gated_jax.training.migration import migrated
from gated_jax.training.structure import describe, first_difference, rebuild

FORMAT = 2
_KEPT = 3


class Checkpoint(NamedTuple):
    """What was saved at one step.

    Attributes:
        step: The number of steps taken.
        spec: JSON. Under `trees` it describes each saved tree, and the rest is what `save` was given.
        arrays: The leaves of each tree.
    """

    step: int
    spec: dict[str, Any]
    arrays: dict[str, list[np.ndarray]]

    def restore(self, name: str, like: Tree) -> Tree:
        """A saved tree, which must have the very form of `like`."""
        if difference := first_difference(self.spec["trees"][name], describe(like), (name,)):
            raise RunError(f"the folder holds another run, of another form: {difference}")
        leaves, structure = jax.tree.flatten(like)
        return jax.tree.unflatten(structure, map(from_host, self.arrays[name], leaves))

    def rebuild(self, name: str) -> Tree:
        """A saved tree, from its description alone."""
        return rebuild(self.spec["trees"][name], iter(self.arrays[name]))


def save(directory: Path, step: int, trees: Mapping[str, Tree], spec: Mapping[str, Any]) -> None:
    """Writes a checkpoint, reads it back, and only then deletes old ones. The caller holds the lock."""
    arrays = {name: [to_host(leaf) for leaf in jax.tree.leaves(tree)] for name, tree in trees.items()}
    described = {name: describe(tree) for name, tree in trees.items()}
    layout = {name: [[list(leaf.shape), str(leaf.dtype)] for leaf in leaves] for name, leaves in arrays.items()}
    full_spec = {"format": FORMAT, **spec, "trees": described, "arrays": layout, "checksum": checksum(arrays)}
    stored = {f"{name}_{i}": leaf for name, leaves in arrays.items() for i, leaf in enumerate(leaves) if leaf.size}
    try:
        _uninterrupted(_write, directory, step, stored, full_spec)
    except Exception as error:
        raise RunError(f"could not save step {step} in {directory}; earlier checkpoints are intact: {error}") from error


def latest(directory: Path, *, set_damaged_aside: bool = False) -> Checkpoint | None:
    """The newest whole checkpoint, or `None` where there has never been one.

    With `set_damaged_aside`, for the holder of the lock, newer damaged ones are moved out of the way of new saves.
    """
    damaged: dict[Path, Exception] = {}
    for path in saved_paths(directory):
        try:
            checkpoint = _uninterrupted(_read, path)
        except RunError:
            raise
        except Exception as error:  # Orbax reports damage through many types
            damaged[path] = error
            continue
        for bad in damaged:
            warnings.warn(f"checkpoint {bad.name} in {directory} is damaged: going back to {path.name}", stacklevel=2)
            if set_damaged_aside:
                bad.rename(Path(tempfile.mkdtemp(prefix="damaged-", dir=bad.parent)) / bad.name)
        return checkpoint._replace(spec=migrated(checkpoint.spec, checkpoint.step))
    if damaged:
        newest = next(iter(damaged.values()))
        raise RunError(f"every checkpoint in {directory} is damaged: {newest}") from newest
    return None


def _uninterrupted(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function in a thread, so that Ctrl-C waits for it. Cut short, Orbax goes on writing in the background."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(int).result()  # the pool waits only for a thread that has finished starting
        return thread.submit(function, *arguments).result()


def _write(directory: Path, step: int, arrays: dict[str, np.ndarray], spec: dict[str, Any]) -> None:
    import orbax.checkpoint as ocp

    path = directory.resolve() / CHECKPOINTS / str(step)
    if not path.exists():  # a save that Ctrl-C waited for is asked for again on the way out
        with _checkpointer() as checkpointer:
            items = ocp.args.Composite(arrays=ocp.args.PyTreeSave(arrays), spec=ocp.args.JsonSave(spec))
            checkpointer.save(path, items)
    if _read(path).spec["checksum"] != spec["checksum"]:
        raise FileExistsError("that step is there already, with other arrays")
    for old in saved_paths(directory)[_KEPT:]:
        shutil.rmtree(old)


def _read(path: Path) -> Checkpoint:
    import orbax.checkpoint as ocp

    with _checkpointer() as checkpointer:
        spec = checkpointer.restore(path, ocp.args.Composite(spec=ocp.args.JsonRestore()))["spec"]
        if spec["format"] > FORMAT:
            raise RunError(f"{path} has format {spec['format']}, and this release reads up to {FORMAT}: upgrade it")
        stored = checkpointer.restore(path, ocp.args.Composite(arrays=ocp.args.PyTreeRestore()))["arrays"]
    arrays = {
        name: [
            np.asarray(stored[f"{name}_{i}"]) if all(shape) else np.empty(shape, dtype)  # Orbax refuses empty arrays
            for i, (shape, dtype) in enumerate(layout)
        ]
        for name, layout in spec["arrays"].items()
    }
    if checksum(arrays) != spec["checksum"]:
        raise ValueError("its arrays do not match their checksum")
    return Checkpoint(int(path.name), spec, arrays)


@contextlib.contextmanager
def _checkpointer() -> Iterator[Any]:
    """Orbax without OCDBT, whose saves are lost when the path holds square brackets. It waits for no other process."""
    import orbax.checkpoint as ocp

    def is_relevant(record: logging.LogRecord) -> bool:
        """An error that it logs is raised too."""
        return not record.exc_info and "Skipping merge of OCDBT" not in record.getMessage()

    registry = ocp.handlers.DefaultCheckpointHandlerRegistry()
    this = jax.process_index()
    alone = {"multiprocessing_options": ocp.options.MultiprocessingOptions(primary_host=this, active_processes={this})}
    arrays = ocp.PyTreeCheckpointHandler(use_ocdbt=False, **alone)
    spec = ocp.JsonCheckpointHandler(filename="spec.json", **alone)
    for args in (ocp.args.PyTreeSave, ocp.args.PyTreeRestore):
        registry.add("arrays", args, arrays)
    for args in (ocp.args.JsonSave, ocp.args.JsonRestore):
        registry.add("spec", args, spec)
    logging.getLogger("absl").addFilter(is_relevant)
    try:
        options = ocp.CompositeOptions(**alone)
        handler = ocp.CompositeCheckpointHandler(handler_registry=registry, composite_options=options)
        with ocp.Checkpointer(handler, **alone) as checkpointer:
            yield checkpointer
    finally:
        logging.getLogger("absl").removeFilter(is_relevant)


def saved_paths(directory: Path) -> list[Path]:
    """Each checkpoint's folder, newest first. Orbax writes under another name and renames, so none is half-written."""
    folder = directory.resolve() / CHECKPOINTS
    paths = [path for path in folder.iterdir() if path.name.isdecimal()] if folder.is_dir() else []
    return sorted(paths, key=lambda path: -int(path.name))
