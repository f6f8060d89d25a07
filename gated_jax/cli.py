"""The `gated-jax` command."""

import dataclasses
import functools
import io
import operator
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import tyro

import gated_jax
from gated_jax.errors import GatedJaxError, InputError
from gated_jax.recipes.settings import RECIPES


@dataclasses.dataclass(frozen=True)
class _OnRun:
    run: tyro.conf.Positional[Annotated[Path, tyro.conf.arg(metavar="RUN")]]
    """A run's folder."""


@dataclasses.dataclass(frozen=True)
class Evaluate(_OnRun):
    """Print a trained model's figures for other data, as JSON."""

    data: Path
    """A file like the one it was trained on."""

    def execute(self) -> None:
        from gated_jax.recipes.driver import as_text

        print(as_text(gated_jax.load(self.run).evaluate(self.data)), end="")


@dataclasses.dataclass(frozen=True)
class Predict(_OnRun):
    """Apply a trained model to new data, in that data's own units."""

    data: Path
    """The inputs."""
    out: Path
    """Where to write the outputs."""

    def execute(self) -> None:
        from gated_jax.data.formats import check_columns
        from gated_jax.recipes.outputs import write_predictions

        if self.out.exists() and self.data.exists() and self.out.samefile(self.data):
            raise InputError(f"--out would overwrite the input {self.data}")
        run = gated_jax.load(self.run)
        check_columns(self.data, run.columns)
        outputs = run.predict(**run.predictor().read_inputs(self.data))
        _say(f"wrote {write_predictions(self.out, outputs)} to {self.out}")


@dataclasses.dataclass(frozen=True)
class Sample(_OnRun):
    """Generate from a trained model."""

    out: Path | None = None
    """A .png, .npz, .npy or .csv file, by default RUN/samples.png. Text goes to any file, or to the screen."""
    seed: int = 0
    """The seed of the samples."""
    count: int | None = None
    """How many. By default 100; or 1,000 characters, or 300 frames."""
    prompt: str | None = None
    """For a model of text, how it starts."""
    style: str | None = None
    """For a model of motion, its style. One trained on BVH files can write a .gif."""
    temperature: float | None = None
    """For a model of text: under 1 is more cautious, and 0 takes the most probable character. By default 1."""

    def execute(self) -> None:
        from gated_jax.recipes.outputs import write_samples

        options = {
            name: value for name, value in vars(self).items() if name not in ("run", "out") and value is not None
        }
        samples = gated_jax.load(self.run).sample(**options)
        if "text" in samples and self.out is None:
            print(samples["text"])
            return
        out = self.out or self.run / "samples.png"
        write_samples(out, samples)
        _say(f"wrote the samples to {out}")


@dataclasses.dataclass(frozen=True)
class Ask(_OnRun):
    """Ask a memory network about a story, and see which facts each hop read."""

    story: tyro.conf.Positional[str | None] = None
    """Such as "Mary went to the garden. Where is Mary?". By default it is read from standard input."""

    def execute(self) -> None:
        import rich

        from gated_jax.data.files import opened
        from gated_jax.recipes.memn2n import attention_tables

        run = gated_jax.load(self.run)
        if run.kind != "memn2n":
            raise InputError(f"only a run of memn2n answers questions, and {self.run} is of {run.kind}")
        with opened(Path("standard input"), "UTF-8 text"):
            story = sys.stdin.buffer.read().decode() if self.story is None else self.story
        rich.print(*attention_tables(run, story))


def _one_of(commands: dict[str, Any]) -> Any:
    named = [Annotated[command, tyro.conf.subcommand(name, prefix_name=False)] for name, command in commands.items()]
    return functools.reduce(operator.or_, [*named, Annotated[None, tyro.conf.Suppress]])


@dataclasses.dataclass(frozen=True)
class Train:
    """Train a model, or resume a run."""

    model: _one_of(RECIPES)  # type: ignore[valid-type]

    def execute(self) -> None:
        if self.model.devices > 1:  # JAX takes all cores for one device, unless it is told otherwise before it starts
            os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(self.model.devices))
        from gated_jax.recipes.driver import as_text

        run = gated_jax.train(self.model)
        print(as_text(run.metrics), end="")
        _say(f"the report is {run.directory / 'report.html'}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit status."""
    if arguments is None:  # a caller's own process keeps its settings
        _keep_compiled_programs()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack the characters of a sample
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `fit` saves, as it does on Ctrl-C
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            warnings.filterwarnings("ignore", "Error .* persistent compilation cache")  # which costs only time
            commands = _one_of({"train": Train, "evaluate": Evaluate, "predict": Predict, "sample": Sample, "ask": Ask})
            config = (tyro.conf.OmitArgPrefixes, tyro.conf.OmitSubcommandPrefixes)
            tyro.cli(commands, args=arguments, prog="gated-jax", description=gated_jax.__doc__, config=config).execute()
    except (GatedJaxError, OSError) as error:
        _say(f"error: {error}")
        return 1
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):  # JAX has no type for it
            raise
        _say(f"error: out of memory; try a smaller model, --batch-size, --count or file ({error})")
        return 1
    except KeyboardInterrupt:
        _say("interrupted; training resumes from its last checkpoint if you run the same command again")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _keep_compiled_programs() -> None:
    """Turns on JAX's compilation cache, so that a second run starts quickly. A user's own settings stand."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(platformdirs.user_cache_path("gated_jax") / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _say(message: str) -> None:
    print("gated-jax:", " ".join(message.splitlines()), file=sys.stderr)
