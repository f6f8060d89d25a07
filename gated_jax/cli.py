"""The `gated-jax` command."""

import dataclasses
import functools
import io
import operator
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import tyro

import gated_jax
from gated_jax._cache import keep_compiled_programs
from gated_jax.errors import GatedJaxError, InputError
from gated_jax.recipes.environment import use_cpu_devices
from gated_jax.recipes.settings import RECIPES
from gated_jax.recipes.settings.registry import load_installed


@dataclasses.dataclass(frozen=True)
class _OnRun:
    run: tyro.conf.Positional[Annotated[Path, tyro.conf.arg(metavar="RUN")]]
    """A run's folder."""


@dataclasses.dataclass(frozen=True)
class Evaluate(_OnRun):
    """Print a trained model's metrics for other data, as JSON."""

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
    """A .csv or .tsv table, or an .npz of named arrays. Answers go to any other file, one a line."""

    def execute(self) -> None:
        from gated_jax._writers import write_predictions
        from gated_jax.recipes.guard import check_output

        check_output(self.out, self.run, self.data)
        run = gated_jax.load(self.run)
        outputs, given = run.predict_beside(self.data)
        _say(f"wrote {write_predictions(self.out, outputs, run.schema, given)} to {self.out}")


@dataclasses.dataclass(frozen=True)
class Sample(_OnRun):
    """Generate from a trained model."""

    out: Path | None = None
    """A .png, .npz, .npy or .csv file: by default RUN/samples.png, or for a table RUN/samples.csv. Text or FASTA goes
    to any file, or to the screen."""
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
        from gated_jax._writers import write_samples
        from gated_jax.recipes.guard import check_output

        run = gated_jax.load(self.run)
        default = "samples.csv" if run.schema and not run.schema.images else "samples.png"
        check_output(out := self.out or self.run / default, self.run)
        options = {
            name: value for name, value in vars(self).items() if name not in ("run", "out") and value is not None
        }
        samples = run.sample(**options)
        if "text" in samples and self.out is None:
            print(samples["text"])
            return
        write_samples(out, samples, run.schema)
        _say(f"wrote the samples to {out}")


@dataclasses.dataclass(frozen=True)
class Couplings(_OnRun):
    """Rank an RBM's pairs of sites or columns by how strongly they interact. In a protein, the first are contacts."""

    out: Path | None = None
    """A .csv, .tsv or .npz file. By default the table is printed."""
    apart: int = 1
    """The least distance between a pair's sites. Contacts are usually counted from 5."""

    def execute(self) -> None:
        from gated_jax._writers import write_predictions, write_table
        from gated_jax.data.frames import as_table
        from gated_jax.recipes.guard import check_output

        if self.out is None:
            return write_table(sys.stdout, as_table(gated_jax.load(self.run).couplings(apart=self.apart)))
        check_output(self.out, self.run)
        pairs = gated_jax.load(self.run).couplings(apart=self.apart)
        return _say(f"wrote {write_predictions(self.out, pairs)} to {self.out}")


@dataclasses.dataclass(frozen=True)
class Ask(_OnRun):
    """Ask a memory network about a story, and see which facts each hop read."""

    story: tyro.conf.Positional[str | None] = None
    """Such as "Mary went to the garden. Where is Mary?". By default it is read from standard input."""

    def execute(self) -> None:
        import rich

        from gated_jax.data.files import opened
        from gated_jax.recipes.stories import StoriesRecipe

        run = gated_jax.load(self.run)
        if not isinstance(run.recipe, StoriesRecipe):
            raise InputError(f"only a run of memn2n or qrn answers questions, and {self.run} is of {run.kind}")
        with opened(Path("standard input"), "UTF-8 text"):
            story = sys.stdin.buffer.read().decode() if self.story is None else self.story
        rich.print(*run.recipe.attention_tables(run.model, story))


def _one_of(commands: dict[str, Any]) -> Any:
    named = [Annotated[command, tyro.conf.subcommand(name, prefix_name=False)] for name, command in commands.items()]
    return functools.reduce(operator.or_, [*named, Annotated[None, tyro.conf.Suppress]])


@dataclasses.dataclass(frozen=True)
class _Training:
    model: Any

    def execute(self) -> None:
        use_cpu_devices(self.model.cpu_devices())
        from gated_jax.recipes.driver import as_text

        run = gated_jax.train(self.model)
        print(as_text(run.metrics), end="")
        _say(f"the report is {run.directory / 'report.html'}")


def _commands(words: Sequence[str]) -> Any:
    if words[:1] == ["train"] and not RECIPES.keys() & words[1:2]:  # other packages may be slow to import
        load_installed()
    train = dataclasses.make_dataclass("Train", [("model", _one_of(RECIPES))], bases=(_Training,), frozen=True)
    train.__doc__ = "Train a model, or resume a run."
    on_runs = {"evaluate": Evaluate, "predict": Predict, "sample": Sample, "couplings": Couplings, "ask": Ask}
    return _one_of({"train": train} | on_runs)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit status."""
    if arguments is None:  # a caller's own process keeps its settings
        keep_compiled_programs()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack the characters of a sample
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `fit` saves, as it does on Ctrl-C
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            warnings.filterwarnings("ignore", "Error .* persistent compilation cache")  # which costs only time
            commands = _commands(list(sys.argv[1:] if arguments is None else arguments))
            config = (tyro.conf.OmitArgPrefixes, tyro.conf.OmitSubcommandPrefixes)
            tyro.cli(commands, args=arguments, prog="gated-jax", description=gated_jax.__doc__, config=config).execute()
    except BrokenPipeError:  # as after `| head`, which has all that it wants
        return 141
    except (GatedJaxError, OSError) as error:
        _say(f"error: {error}")
        return 1
    except (MemoryError, RuntimeError, ValueError) as error:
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


def _say(message: str) -> None:
    print("gated-jax:", " ".join(message.splitlines()), file=sys.stderr)
