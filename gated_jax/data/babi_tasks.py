"""The twenty bAbI tasks (Weston et al. 2015), version 1.2, from their folder or archive. Nothing is unpacked."""

import os
import re
import tarfile
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from gated_jax.data.files import archive_members, opened
from gated_jax.data.public import check_split, locate
from gated_jax.data.stories import Question, parse_stories, read_stories
from gated_jax.errors import InputError

_TASK_FILE = re.compile(r"(?:^|/)(?:(?P<folder>[^/]*)/)?qa(?P<task>\d+)(?:_[^/]*)?_(?P<split>train|valid|test)\.txt$")
_ENGLISH = ("en", "en-10k", "en-valid", "en-valid-10k")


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
    """Loads the bAbI question-answering tasks, version 1.2 (Weston et al. 2015).

    Args:
        split: Which files to read. Where a task has a validation file, that follows its training file.
        size: The set with 1,000 training questions a task, or with 10,000. Their test files are the same. `None` takes
            the task files that lie directly in the folder `path` or, if there are none, the 1k set. Of several
            languages, English is read: for another, give its own folder.
        tasks: The numbers of the tasks to read, from 1. Each must be there. By default, all that are.
        path: A folder or a tar archive. By default, the public archive: from `$GATED_JAX_DATA`, or downloaded once.

    Returns:
        For each task's number, its list of `Question`s.
    """
    check_split(split)
    path = locate("babi/tasks_1-20_v1-2.tar.gz") if path is None else Path(path)
    parts: dict[int, dict[str, list[Question]]] = {}
    with opened(path, "a bAbI folder or archive"), archive_members(path) as members:
        if not is_collection(path):
            raise ValueError("it is no folder or tar archive")
        names = list(members) or [file.as_posix() for file in path.resolve().rglob("qa*.txt")]
        matches = [match for name in names if (match := _TASK_FILE.search(name))]
        folder = _folder(path, {match["folder"] or "" for match in matches}, size)
        for match in matches:  # in the archive's order, since it is slow to go back
            task, is_test = int(match["task"]), match["split"] == "test"
            if (match["folder"] or "", is_test) == (folder, split == "test") and (tasks is None or task in tasks):
                name = match.string
                parts.setdefault(task, {})[match["split"]] = (
                    parse_stories(members[name]().decode("utf-8-sig"), source=f"{path}: {name}")
                    if members
                    else read_stories(name)
                )
    found = {task: _joined(each.get(split, []), each.get("valid", [])) for task, each in sorted(parts.items())}
    if (absent := set(tasks or ()) - set(found)) or not found:
        which = f"task {min(absent)}" if absent else "any task"
        raise InputError(f"{path} has no file {folder}/qa*_{split}.txt for {which}")
    return found


def _folder(path: Path, folders: set[str], size: str | None) -> str:
    """The one to read, of those that hold tasks."""
    if size is None and any(path.glob("qa*.txt")):
        return path.resolve().name
    sized = sorted(each for each in folders if each.endswith("10k") == (size == "10k"))
    chosen = [each for each in _ENGLISH if each in sized][:1] or sized
    if len(chosen) > 1:
        raise InputError(f"{path} has tasks in {', '.join(chosen)}: give one of those folders")
    return chosen[0] if chosen else _ENGLISH[size == "10k"]


def _joined(first: list[Question], second: list[Question]) -> list[Question]:
    return first + [each._replace(story=each.story + first[-1].story + 1) for each in second] if first else second
