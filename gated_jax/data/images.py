"""A folder of images as arrays, in the order of their names, with `2.png` before `10.png`."""

import functools
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gated_jax._memory import check_fits
from gated_jax.data.files import opened
from gated_jax.errors import InputError

# Named, because Pillow would hand some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP")
_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".webp")
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")


def image_folder(folder: Path) -> dict[str, Callable[[], np.ndarray]]:
    """`x`, and a `label` if each class has a subfolder. Subfolders `x` and `y` hold pairs, matched by name."""
    entries = _entries(folder)
    groups = {entry.name: _images(_entries(entry), entry) for entry in entries if entry.is_dir()}
    if not groups:
        return {"x": functools.partial(_stacked, _images(entries, folder))}
    if stray := [entry for entry in entries if _is_image(entry)]:
        raise InputError(f"{folder} holds both folders and images, such as {stray[0].name}: put each image in a folder")
    if sorted(map(str.lower, groups)) == ["x", "y"]:
        first, second = ([file.stem for file in files] for files in groups.values())
        if first != second:
            odd = min({*first} ^ {*second}, default="a repeated one")
            raise InputError(f"the folders x and y in {folder} must hold the same names, and only one has {odd}")
        return {name: functools.partial(_stacked, files) for name, files in groups.items()}
    files = [file for files in groups.values() for file in files]
    return {"x": functools.partial(_stacked, files), "label": lambda: np.array([file.parent.name for file in files])}


def _entries(folder: Path) -> list[Path]:
    def natural(path: Path) -> tuple[list, str]:
        parts = re.split(r"(\d+)", path.stem.lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    shown = (path for path in folder.iterdir() if not path.name.startswith(".") and path.name.lower() not in _CLUTTER)
    return sorted(shown, key=natural)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


def _images(entries: list[Path], folder: Path) -> list[Path]:
    images = [entry for entry in entries if _is_image(entry)]
    if not images:
        raise InputError(f"{folder} is a folder with no images ({', '.join(_SUFFIXES)}) directly in it")
    if others := sorted({*entries} - {*images}):
        warnings.warn(
            f"{len(others)} entries of {folder} are not read as images, such as {others[0].name}", stacklevel=2
        )
    return images


def _stacked(files: list[Path]) -> np.ndarray:
    """`(count, height, width)` or, if any image has colour, `(count, height, width, 3)`."""
    images, largest = [], 0
    for file in files:
        images.append(image := _pixels(file))
        if _form(image) != _form(images[0]):
            raise InputError(f"{file} is {_form(image)}, but {files[0]} is {_form(images[0])}: make all images alike")
        if image.nbytes > largest:  # the first image, and the first in colour
            largest = image.nbytes
            check_fits(f"reading {len(files)} images of the size of {file}", 2 * len(files) * largest)
    stack = np.stack(np.broadcast_arrays(*images))
    return stack[..., 0] if stack.shape[-1] == 1 else stack


def _form(image: np.ndarray) -> str:
    return f"{image.shape[1]} x {image.shape[0]} at {8 * image.itemsize} bits"


def _loses_depth(image: Any) -> bool:
    """Whether Pillow would keep only the high bytes. Nothing but its plan for decoding tells."""
    deep = (
        args[-1] > 255 if codec.startswith("ppm") and image.mode == "RGB" else re.search(";16[BLN]", str(args))
        for codec, _, _, args in image.tile
    )
    return not image.mode.startswith(("I", "F")) and any(deep)


def _pixels(file: Path) -> np.ndarray:
    """`(height, width, 1 or 3)`, as a viewer shows it: upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    with opened(file, "an image"):
        try:
            with Image.open(file, formats=_FORMATS) as stored:
                if getattr(stored, "n_frames", 1) > 1 and stored.format != "MPO":  # a camera's JPEG with a preview
                    raise ValueError("it has several frames; save each as a file")
                if _loses_depth(stored):
                    raise ValueError("it has 16 bits with colour or transparency; save it with 8, as grey, or as .npy")
                image = ImageOps.exif_transpose(stored)
        except (Image.DecompressionBombError, SyntaxError) as error:
            raise ValueError(str(error)) from error
    if image.mode.startswith(("I", "F")):  # deeper than 8 bits, which a conversion would clip
        deep = np.asarray(image)
        return deep.astype(deep.dtype.newbyteorder("="))[..., None]
    pixels = np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")))[..., :3]
    return (pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels).copy()
