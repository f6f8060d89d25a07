"""Training on a mesh. Between chunks each process holds the whole state, so only the compiled call knows of it."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gated_jax._sharding import ROWS
from gated_jax._types import Tree, from_host, to_host
from gated_jax.errors import RunError

MEMBERS = "gated_jax_members"


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices of one call of `fit`, on a single axis. Without a mesh, every method does nothing."""

    mesh: Mesh | None

    @classmethod
    def of(cls, mesh: Mesh | None, *, population: bool) -> "Devices":
        """All the devices of a user's mesh, whatever its axes."""
        return cls(mesh and Mesh(mesh.devices.ravel(), (MEMBERS if population else ROWS,)))

    @property
    def several_processes(self) -> bool:
        """Whether other processes train with this one."""
        return self.mesh is not None and self.mesh.is_multi_process

    @property
    def leads(self) -> bool:
        """Whether this process is the one that writes the run and shows its progress."""
        return not self.several_processes or jax.process_index() == 0

    def active(self) -> contextlib.AbstractContextManager:
        """The context of a compiled call."""
        return contextlib.nullcontext() if self.mesh is None else jax.set_mesh(self.mesh)

    def everywhere(self, tree: Tree) -> Tree:
        """A copy on each device, of arrays that all processes have alike."""
        if self.mesh is None:
            return tree
        sharding, devices = NamedSharding(self.mesh, PartitionSpec()), self.mesh.local_devices

        def copied(leaf: Any) -> jax.Array:
            if getattr(leaf, "sharding", None) == sharding:
                return leaf
            copies = [jax.device_put(leaf, device) for device in devices]
            return jax.make_array_from_single_device_arrays(np.shape(leaf), sharding, copies)

        return jax.tree.map(copied, tree)

    def local(self, tree: Tree) -> Tree:
        """This process's copy, as ordinary arrays."""
        return tree if self.mesh is None else jax.tree.map(lambda leaf: leaf.addressable_data(0), self.everywhere(tree))

    def from_leader(self, tree: Tree, note: Any) -> tuple[Tree, Any]:
        """The leading process's arrays, and its JSON."""
        if not self.several_processes:
            return tree, note
        from jax.experimental.multihost_utils import broadcast_one_to_all

        text = np.frombuffer(json.dumps(note).encode(), np.uint8)
        size = int(broadcast_one_to_all(np.int32(len(text))))
        arrays, text = broadcast_one_to_all((jax.tree.map(to_host, tree), np.resize(text, size)))
        return self.local(jax.tree.map(from_host, arrays, tree)), json.loads(text.astype(np.uint8).tobytes())

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        """Passes the leading process's refusal on to the others, which would else wait for it."""
        try:
            yield
        except (RunError, OSError) as error:
            self.from_leader((), str(error))
            raise
        if message := self.from_leader((), "")[1]:
            raise RunError(message)

    def check_alike(self, **given: Any) -> None:
        """Refuses to go on if another process was given something else, as they would then train different models."""
        from jax.experimental.multihost_utils import process_allgather

        _, leaders = self.from_leader((), given)
        differs = process_allgather(np.array([value != leaders[name] for name, value in given.items()]))
        for name, anywhere in zip(given, differs.any(0), strict=True):
            if anywhere:
                raise ValueError(f"every process must give `fit` the same {name}")


def split_members(tree: Tree) -> Tree:
    """Inside a compiled call for a population on a mesh, spreads the members over the devices."""
    on_mesh = MEMBERS in jax.sharding.get_abstract_mesh().axis_names
    return jax.lax.with_sharding_constraint(tree, PartitionSpec(MEMBERS)) if on_mesh else tree


def gathered(tree: Tree) -> Tree:
    """Inside a compiled call on a mesh, gives each device the whole of every array."""
    on_mesh = {MEMBERS, ROWS} & {*jax.sharding.get_abstract_mesh().axis_names}
    return jax.lax.with_sharding_constraint(tree, PartitionSpec()) if on_mesh else tree
