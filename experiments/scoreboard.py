"""The scoreboard of the replications, with a row for each paper, and the page of each family behind it."""

from pathlib import Path
from typing import Any, NamedTuple

from experiments import FAMILIES, records
from experiments.pages import cell, section, table

DOCS = records.ROOT / "docs"
TITLES = {
    "gated": "Gated networks",
    "graphs": "Knowledge graphs",
    "energy": "Energy-based models",
    "recurrent": "Recurrent networks and optimizers",
    "memory": "Memory models",
    "defaults": "The recipes' defaults",
}


class Claim(NamedTuple):
    """One cell of an experiment's record, and what it is held against: another row or column, or a number."""

    paper: str
    measure: str
    experiment: str
    place: str  # "caption | row | column", where a caption may be cut short
    against: str | float = "Published"
    higher_is_better: bool = False

    def values(self) -> tuple[Any, Any]:
        caption, row, column = self.place.split(" | ")
        (rows,) = (rows for name, rows in self.record()["tables"].items() if name.startswith(caption))
        if not isinstance(self.against, str):
            return rows[row][column], self.against
        return rows[row][column], rows[self.against][column] if self.against in rows else rows[row][self.against]

    def record(self) -> records.Record:
        return records.kept(self.experiment)

    def cells(self, *, named: bool) -> list[str]:
        (ours, theirs), record = self.values(), self.record()
        mean, bar = (each["mean"] if isinstance(each, dict) else each for each in (ours, theirs))
        holds = mean >= bar if self.higher_is_better else mean <= bar
        family = next(family for family, names in FAMILIES.items() if self.experiment in names)
        return [
            self.paper,
            self.measure,
            *[str(self.against)] * named,
            cell(bar) if isinstance(self.against, str) else f"solved: under {bar}",
            cell(ours),
            "yes" if holds else "**no**",
            f"[`{self.experiment}`](replications/{family}.md#{self.experiment})",
            f"{max(record['seconds'] / 60, 1):.0f}",
        ]


# fmt: off
PUBLISHED = (
    Claim("Memisevic et al. 2010", "gated softmax, % wrong on rotated digits", "gated_softmax", "Error | Rotated | Factored"),
    Claim("", "on rectangles", "gated_softmax", "Error | Rectangles | Full"),
    Claim("Lacroix et al. 2018", "ComplEx of rank 25, MRR on FB15k-237", "large_graphs", "Filtered | FB15k-237 | ComplEx", higher_is_better=True),
    Claim("Chen et al. 2021", "ComplEx, MRR on CoDEx-S, at a fifth of the rank", "knowledge_graphs", "Filtered | codex-s | ComplEx", higher_is_better=True),
    Claim("Hopfield 1982", "patterns a unit", "hopfield_capacity", "Capacity of Hebb | 4,096 units | Clean probes", "Published, for large N", True),
    Claim("Ackley et al. 1985", "4-2-4 encoders solved, of 250", "encoders", "Number of runs | 4-2-4 | Found the codes", "Published, found", True),
    Claim("Salakhutdinov and Murray 2008", "CD-25 on MNIST as we binarise it, nats", "rbm_mnist", "Test | CD-25 | AIS", higher_is_better=True),
    Claim("Tubiana et al. 2019", "RBM on the WW family, nats a site", "rbm_families", "Log-likelihood | WW, training | RBM", higher_is_better=True),
    Claim("Hinton et al. 2006", "DBN after up-down, % wrong on MNIST", "dbn_mnist", "Test | Then up-down | DBN"),
    Claim("Martens and Sutskever 2011", "addition over 100 steps, % wrong", "long_range", "Test | Addition | Hessian-free with structural damping", 1),
    Claim("Mikolov et al. 2012", "mRNN on the Penn Treebank, bits a character", "mrnn_ptb", "Test | mRNN | Measured"),
    Claim("Graves et al. 2014", "NTM, % of bits wrong in copying, the median of ten seeds", "ntm_tasks", "Bits wrong | Copy | Median", 1),
    Claim("", "n-grams, bits a sequence over the optimum", "ntm_tasks", "Bits a sequence | Ngrams | NTM over the optimum", "Published NTM over its optimum"),
    Claim("", "priority sort, bits a sequence", "ntm_tasks", "Bits a sequence | Priority sort | NTM", "Published NTM"),
    Claim("Weston et al. 2015", "supervised memory network, % wrong on bAbI 1k", "memnn_babi", "Test | Mean | Extended", "Published, extended"),
    Claim("Sukhbaatar et al. 2015", "MemN2N, % wrong on bAbI 1k", "memn2n_babi", "Test | Mean | Measured"),
    Claim("Seo et al. 2017", "the best of three QRNs with matching, % wrong on bAbI 1k", "qrn_babi", "Test | Mean | 1k", "Published, 1k"),
    Claim("", "on bAbI 10k", "qrn_babi", "Test | Mean | 10k", "Published, 10k"),
)
BASELINED = (
    Claim("Memisevic and Hinton 2010", "gated RBM, error of analogies under rotation", "gated_rbm", "Relative | Rotations, 13 x 13, factored | Gated RBM", "Autoencoder"),
    Claim("Memisevic 2013", "gated autoencoder, filters' power at one frequency", "memisevic", "Filter | Dots, shifts | Purity", "Purity, untrained", True),
    Claim("Memisevic 2011", "covariance features, % of orientations right", "covariance", "Probe | Orientation | Covariance features", "Denoising autoencoder", True),
    Claim("Droniou and Sigaud 2013", "tied filters, squared error at unseen angles", "droniou", "Interpolation | Squared error, unseen angles | Tied", "Classical"),
    Claim("Rudy and Taylor 2014", "samples of the asked digit, %", "class_conditional", "Sample | Classified as the intended digit, % | Walkback", "No walkback", True),
    Claim("Dehghan et al. 2014", "hybrid loss, % of faces verified", "hybrid_faces", "Verification | Unseen people | Hybrid", "Cosine", True),
    Claim("Droniou et al. 2015", "gated clustering, % purity on MNIST", "gated_clustering", "Purity | MNIST, 30 clusters | Gated", "k-means", True),
    Claim("Taylor and Hinton 2009", "factored conditional RBM, error 4 frames ahead", "motion", "Nine styles | Factored, noise 0.05 | 4 ahead", "Linear"),
    Claim("Mocanu et al. 2015", "four-way RBM with the exact label loss, % of actions right", "four_way", "Model | With the exact label loss | Actions right, %", "Plain network", True),
    Claim("Taylor et al. 2010", "convolutional gated RBM, % of disparities within a pixel", "convolutional", "Stereo | Pooled gated RBM | Within 1 px, %", "Block matching", True),
    Claim("Konda and Memisevic 2015", "synchrony autoencoder with masking, % of motions right", "convolutional", "Camera | Synchrony autoencoder | Masking", "Gated autoencoder", True),
    Claim("Michalski et al. 2014", "pyramid, squared error on chirps", "pyramid", "Chirps | Next 11 frames | Predictive", "RNN"),
    Claim("Muller and Zeinhofer 2023", "least squares, error on Poisson's equation in 3 s", "physics_informed", "Median | Poisson | Least squares", "L-BFGS"),
)
# fmt: on

_PAGE = """\
# Replications

Each result is on test data. Where there are several seeds it is their mean, with their range in brackets. The link
leads to the method, the other results, and the choices that were made on test data.

## Beside the published result

{published}

## Beside a baseline

These papers show pictures, or have data or numbers that we could not get.

{baselined}

## All results

{families}

## Running them

From a checkout, `python -m experiments NAME --test` runs an experiment, and writes its record and pictures under
`runs/experiments`. With no name it lists them. The minutes above are those of one or two CPU cores that may have had
other work; speed is measured in [the benchmarks](benchmarks.md).

| Option | Effect |
| --- | --- |
| none | scores on validation data, for choosing settings |
| `--test` | scores on test data |
| `--keep` | the same, and stores the record in `experiments/results`, from which these pages are generated |
| `--quick` | takes under a minute, and only shows that the script runs |
| `--full` | the size for a GPU |
| `--repeats N` | pools N consecutive seeds |
| `--help` | lists the experiment's settings |
| `--stale` | lists each kept record whose code has changed since, with the files; or, if it is from before 0.6.0, its release |

MNIST, bAbI, the Penn Treebank and the stereo pair are looked for under `$GATED_JAX_DATA`, and else downloaded. Other
data must be put there, and the error names each file. `pip install -c constraints.txt .` gives the versions that the
records were made with, on Python 3.11.
"""


def pages() -> dict[Path, str]:
    """The text of each page."""
    end = ["Experiment", "Minutes"]
    board = _PAGE.format(
        published=table(
            ["Paper", "Measure", "Published", "Ours", "Reached", *end], *(each.cells(named=False) for each in PUBLISHED)
        ),
        baselined=table(
            ["Paper", "Measure", "Baseline", "Its result", "Ours", "Ahead", *end],
            *(each.cells(named=True) for each in BASELINED),
        ),
        families="\n".join(f"- [{title}](replications/{family}.md)" for family, title in TITLES.items()),
    )
    return {DOCS / "replications.md": board} | {
        DOCS / "replications" / f"{family}.md": "\n".join(
            [f"# {TITLES[family]}\n", *(section(name, "##", "..") for name in names)]
        )
        for family, names in FAMILIES.items()
    }
