"""Direct matching beside matchms: the same cosines, and the time for them on one core.

python -m tests.benchmarks.matching WORK
"""

import time
from pathlib import Path

import click
import numpy as np
from matchms import Spectrum
from matchms.similarity import CosineGreedy

from metaid.core.columns import pairs_within
from metaid.spectra.cosine import TOLERANCE_DA, Fragments, cosines
from tests.benchmarks import assembled
from tests.benchmarks import formulas_setup as setup


def as_matchms(features, rows):
    def convert(row):
        peaks = features.mz[row], features.intensity[row].astype(float)
        return Spectrum(*peaks, {"precursor_mz": float(features.precursor_mz[row])}, metadata_harmonization=False)

    return {row: convert(row) for row in np.unique(rows).tolist()}


@click.command()
@click.argument("work", type=click.Path(path_type=Path))
def main(work):
    """The three contests' spectra against MassBank's records with the same precursor. Reading is not timed."""
    library = assembled.read_massbank(work)
    library = library.take(np.argsort(library.precursor_mz))
    queries = type(library).concatenate([setup.read_features(setup.parse_set(name, work)) for name in setup.SETS])
    ours, theirs = Fragments.of(queries), Fragments.of(library)
    rows, others = pairs_within(library.precursor_mz, queries.precursor_mz - 0.01, queries.precursor_mz + 0.01)
    rows, others = (some[(ours.mz.lengths[rows] > 0) & (theirs.mz.lengths[others] > 0)] for some in (rows, others))
    first, second = as_matchms(queries, rows), as_matchms(library, others)
    peer = CosineGreedy(tolerance=TOLERANCE_DA, intensity_power=0.5)
    for some in (slice(500), slice(None)):  # the first round compiles
        start = time.process_time()
        used, places = np.unique(others[some], return_inverse=True)
        found = cosines(Fragments.of(queries), rows[some], Fragments.of(library.take(used)), places)
        middle = time.process_time()
        expected = [peer.pair(first[row], second[other]) for row, other in zip(rows[some], others[some], strict=True)]
        seconds = middle - start, time.process_time() - middle
    scores, peaks = (np.array([one[name] for one in expected]) for name in ("score", "matches"))
    print(f"{len(rows):,} pairs: cosines differ by at most {np.abs(found[0] - scores).max():.1e}", end="; ")
    print(f"{(found[1] != peaks).sum()} counts of peaks differ")
    print(f"metaid {seconds[0]:.3f} s, matchms {seconds[1]:.2f} s: {seconds[1] / seconds[0]:.0f} times as fast")


if __name__ == "__main__":
    main()
