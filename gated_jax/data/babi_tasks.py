"""The twenty bAbI tasks (Weston et al. 2015), version 1.2, from their folder or archive. Nothing is unpacked."""

import os
import re
import tarfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal

from gated_jax._memory import check_fits
from gated_jax.data.files import PARSED_COPIES, opened
from gated_jax.data.public import locate
from gated_jax.data.stories import Question, parse_stories, read_stories
from gated_jax.errors import InputError

_TASK_FILE = re.compile(r"(?:^|/)(?:(?P<folder>[^/]*)/)?qa(?P<task>\d+)_[^/]*_(?P<split>train|test)\.txt$")
_FOLDERS = {"1k": "en", "10k": "en-10k"}


def is_collection(path: Path) -> bool:
    """Whether a path is a folder or an archive of tasks, and not one file of stories."""
    with opened(path, "a bAbI folder or archive"):
        return path.is_dir() or (path.is_file() and tarfile.is_tarfile(path))


def babi(
    split: Literal["train", "test"],
    *,
    size: Literal["1k", "10k"] | None,
    tasks: Collection[int] | None = None,
    path: str | os.PathLike[str] | None = None,
) -> dict[int, list[Question]]:
    """The questions of each task, by its number.

    Args:
        split: Which files to read.
        size: The set with 1,000 training questions a task, or with 10,000. Their test files are the same. `None` takes
            the task files that lie directly in the folder `path` or, if there are none, the 1k set.
        tasks: Those to read. Each must be there. By default, all that are.
        path: A folder or a tar archive. By default, the public archive.
    """
    path = locate("babi/tasks_1-20_v1-2.tar.gz") if path is None else Path(path)
    folder = path.resolve().name if size is None and any(path.glob("qa*.txt")) else _FOLDERS[size or "1k"]
    with opened(path, "a bAbI folder or archive"):
        try:
            found = dict(sorted(_read(path, folder, split, tasks)))
        except tarfile.TarError as error:
            raise ValueError(str(error).splitlines()[0]) from error
    if (absent := set(tasks or ()) - set(found)) or not found:
        which = f"task {min(absent)}" if absent else "any task"
        raise InputError(f"{path} has no file {folder}/qa*_{split}.txt for {which}")
    return found


def _read(path: Path, folder: str, split: str, tasks: Collection[int] | None) -> Iterator[tuple[int, list[Question]]]:
    def task_of(name: str) -> int | None:
        match = _TASK_FILE.search(name)
        wanted = match and (match["folder"], match["split"]) == (folder, split)
        return int(match["task"]) if match and wanted and (tasks is None or int(match["task"]) in tasks) else None

    if path.is_dir():
        for file in path.resolve().rglob("qa*.txt"):
            if task := task_of(file.as_posix()):
                yield task, read_stories(file)
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile() and (task := task_of(member.name)) and (content := archive.extractfile(member)):
                check_fits(f"reading {member.name} in {path}", PARSED_COPIES * member.size)
                yield task, parse_stories(content.read().decode("utf-8-sig"), source=f"{path}: {member.name}")
