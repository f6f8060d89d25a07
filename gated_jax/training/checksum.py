"""What tells a run that its data, its key or a checkpoint has changed."""

import zlib

import jax
import numpy as np

from gated_jax._types import Tree, to_host

_BYTES_AT_ONCE = 2**24


def checksum(tree: Tree, *, as_on_device: bool = False, widened: bool = False) -> int:
    """A CRC-32 of the shapes and bytes of a tree's arrays, read a piece at a time.

    With `as_on_device`, 64-bit numbers count as JAX would narrow them. With `widened`, float32 counts as float64.
    """
    crc = 0
    for array in map(to_host, jax.tree.leaves(tree)):
        if array.dtype == object:  # whose bytes are addresses
            array = np.array([zlib.crc32(repr(item).encode()) for item in array.flat], np.uint32)
        dtype = jax.dtypes.canonicalize_dtype(array.dtype) if as_on_device else array.dtype
        dtype = np.dtype(float) if widened and dtype == np.float32 else dtype
        crc = zlib.crc32(str(array.shape).encode(), crc)
        for piece in np.array_split(np.atleast_1d(array), array.nbytes // _BYTES_AT_ONCE + 1):
            crc = zlib.crc32(np.ascontiguousarray(piece, dtype).ravel().view(np.uint8).data, crc)
    return crc
