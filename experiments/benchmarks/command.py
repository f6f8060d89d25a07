"""`gated-jax train` on a file, for a model of each family, beside the least that a peer's script would take."""

import dataclasses
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from experiments.benchmarks import gae, memory, rbm, recurrent
from experiments.benchmarks.timing import Case, Row, product_rate
from experiments.benchmarks.torch_peer import normal
from gated_jax.memory import memn2n

# A child's peak memory counts its parent's, so a small process stands in between.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_IMPORTS = {"scikit-learn": "import sklearn.neural_network"}
_TORCH = "import torch; torch.optim.Adam([torch.zeros(1)])"


@dataclasses.dataclass(frozen=True)
class Command:
    """`words` train the model of `step`, on `data`: arrays by name, or text."""

    words: str
    data: dict[str, np.ndarray] | str
    steps: int
    step: Case

    def measure(self) -> Row:
        with tempfile.TemporaryDirectory() as scratch:
            with (path := Path(scratch, "data")).open("wb") as file:
                file.write(self.data.encode()) if isinstance(self.data, str) else np.savez(file, **self.data)  # type: ignore[arg-type]
            train = ["-m", "gated_jax", "train", *self.words.split(), "--data", path, "--steps", self.steps, "--out"]
            (cold, _), (warm, peak) = (python(*train, Path(scratch, run), cache=scratch) for run in ("cold", "warm"))
        peer, work = next(iter(self.step.peers.items()))
        theirs = (
            python("-c", _IMPORTS.get(peer, _TORCH))[0]
            + self.steps * min(work.seconds() for _ in range(3)) / work.count
        )
        figures = {"ours": warm, "peer": peer, "theirs": theirs, "compile": cold - warm, "bytes": peak}
        share = self.steps * self.step.flops / warm / product_rate()
        return {"work": f"`train {self.words} --steps {self.steps}`", **figures, "their_bytes": 0, "share": share}


def python(*words: object, cache: str = "") -> tuple[float, int]:
    """The seconds and peak bytes of a Python process."""
    line, environment = (
        [sys.executable, "-c", _WATCH, sys.executable, *map(str, words)],
        {"JAX_COMPILATION_CACHE_DIR": cache},
    )
    done = subprocess.run(line, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak = done.stdout.split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def pairs(sizes: tuple[int, int, int], factors: int, batch_size: int, steps: int) -> Command:
    words = f"gae --mappings {sizes[2]} --factors {factors} --batch-size {batch_size}"
    data = {"x": normal(10_000, sizes[0]), "y": normal(10_000, sizes[1])}
    return Command(words, data, steps, gae.step_case(sizes, factors, batch_size, 200, tied=False))


def matrix(sizes: tuple[int, int], batch_size: int, steps: int) -> Command:
    words = f"rbm --hidden {sizes[1]} --batch-size {batch_size} --temperatures 500"
    return Command(words, {"x": rbm.random_rows(10_000, sizes[0])}, steps, rbm.update(sizes, batch_size, 200))


def text(hidden: int, length: int, batch_size: int, steps: int) -> Command:
    words = f"mrnn --optimizer adam --hidden {hidden} --length {length} --batch-size {batch_size}"
    letters = "".join(map(chr, np.random.default_rng(0).integers(65, 114, 200_000)))
    return Command(words, letters, steps, recurrent.step_case(50, hidden, length, batch_size, 10))


def questions(slots: int, size: int, steps: int) -> Command:
    def said(words: np.ndarray) -> str:
        return " ".join(f"w{word}" for word in words)

    stories = zip(*memory.stories(40, 7, slots), strict=True)
    told = "".join("".join(f"{said(f)}.\n" for f in facts) + f"{said(q)}? w{a}\n\n" for facts, q, a in stories)
    return Command(
        f"memn2n --memory {slots} --size {size}", told, steps, memory.stories_case(memn2n, 40, 7, slots, size, 50)
    )


def cases() -> Iterator[Command]:
    yield pairs((169, 169, 100), 400, 100, 3000)
    yield pairs((23, 17, 11), 37, 31, 10_000)
    yield matrix((784, 500), 100, 2000)
    yield matrix((61, 37), 23, 10_000)
    yield text(256, 64, 32, 200)
    yield text(61, 43, 13, 2000)
    yield questions(50, 20, 6000)
    yield questions(11, 17, 6000)
