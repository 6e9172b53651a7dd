"""Whether confidence holds in runs of which much is unlisted or junk.

    python -m tests.benchmarks.confidence listed WORK      # and: junk, levels

The model has not seen the contests' structures. WORK keeps it, and the first pass of ranking.
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

import metaid
from metaid import data
from metaid.core.columns import Ragged
from metaid.evaluation.metrics import area_under_curve, calibration_error
from metaid.spectra.features import Features
from tests.benchmarks import assembled, models
from tests.benchmarks import formulas_setup as setup
from tests.benchmarks.replay import FirstPass

SHARES = (0.0, 0.2, 0.6, 1.0)
JUNK_OF_EACH_KIND = 60
work_folder = click.argument("work", type=click.Path(path_type=Path))


@click.group()
def main():
    pass


def measure_shares(runs):
    """Each run with a share of its answers left in the candidates."""
    for share in SHARES:
        pooled = []
        for name, run in runs.items():
            confidence, right = map(np.array, zip(*run.best_hits(seed=0, listed=share), strict=True))
            is_sure = confidence >= 0.8
            pooled.append((confidence, right, is_sure))
            print(f"{name:12}{share:5.0%} listed: {confidence.sum():5.1f} hits expected, {right.sum():3} right")
        confidence, right, is_sure = map(np.concatenate, zip(*pooled, strict=True))
        line = f"  together: {is_sure.sum()} hits from 0.8, {(is_sure & ~right).sum()} of them wrong"
        if right.any():
            line += f"; AUC {area_under_curve(confidence, right):.3f}"
        print(f"{line}; calibration error {calibration_error(confidence, right):.3f}")


@main.command()
@work_folder
def listed(work):
    """The three contests, with none to all of their answers among the candidates."""
    model = models.train(work, "unseen")
    measure_shares({name: FirstPass.of_contest(name, model, work) for name in setup.SETS})


def identify(spectra, work, folder, **options):
    metaid.identify(spectra, work / folder, model=models.train(work, "unseen"), report=False, **options)
    return list(metaid.read_table(work / folder / "ranks.h5", "features"))


def make_other_junk(real, rng):
    """Junk of five kinds that training does not make, by kind."""

    def comb(precursor_mz, mz, intensity):  # electronic ringing
        teeth = np.arange(rng.uniform(45, 60), precursor_mz, rng.uniform(3, 17))
        return teeth, np.exp(-np.arange(len(teeth)) / 20)

    def mirrored(precursor_mz, mz, intensity):  # each peak at its loss's mass, plus a little
        return precursor_mz - mz + 0.037, intensity

    def stretched(precursor_mz, mz, intensity):  # a calibration that is off by parts in ten thousand
        return mz * (1 - rng.uniform(2e-4, 2e-3)), intensity

    def background(precursor_mz, mz, intensity):  # two peaks each of ten other spectra
        rows = rng.choice(len(real), 10)
        return np.concatenate([rng.choice(real.mz[row], 2) for row in rows]), rng.lognormal(0, 1, 20)

    def side_lobes(precursor_mz, mz, intensity):  # the precursor alone, with its artefacts
        return precursor_mz + rng.normal(0, 0.7, 8), rng.uniform(0.001, 0.05, 8)

    junk = {}
    for kind in (comb, mirrored, stretched, background, side_lobes):
        some, peaks = real.take(rng.choice(len(real), JUNK_OF_EACH_KIND, replace=False)), []
        for precursor_mz, *own in zip(some.precursor_mz, some.mz, some.intensity, strict=True):
            mz, intensity = kind(precursor_mz, *own)
            kept = (mz > 20) & (mz < precursor_mz + 2)
            peaks.append((np.append(mz[kept], precursor_mz), np.append(intensity[kept], intensity.max())))
        mz, intensity = (Ragged.of(column, np.float64) for column in zip(*peaks, strict=True))
        junk[kind.__name__] = replace(some, mz=mz, intensity=intensity, rt_s=rng.permutation(some.rt_s))
    return junk


@main.command()
@work_folder
def junk(work):
    """300 junk spectra with the precursors of CASMI 2016's, in one run with those."""
    metaid.parse_spectra(setup.truth_path("casmi2016").with_name("spectra.mgf"), work / "real.h5")
    real = setup.read_features(work / "real.h5")
    kinds = make_other_junk(real, np.random.default_rng(77))
    spectra = [replace(real, intensity=real.intensity.with_values(real.intensity.values.astype(np.float64)))]
    run = assembled.write_run(Features.concatenate([*spectra, *kinds.values()]), work / "junk.mgf")
    rows = identify(run, work, "junk")
    names = np.repeat(["real", *kinds], [len(real), *map(len, kinds.values())])
    confident = np.array([(row["confidence"] or 0) >= 0.5 for row in rows])
    named = np.array([(row["level"] or 5) <= 3 or bool(row["classes"]) for row in rows])
    for name, own in {**{name: names == name for name in ("real", *kinds)}, "all junk": names != "real"}.items():
        print(
            f"{name:12}{own.sum():4}: {confident[own].sum():3} reach 0.5, {named[own].sum():3} get level 3 or a class"
        )


def write_library(records, path):
    with path.open("w") as stream:
        for row in range(len(records)):
            stream.write(f"NAME: {records.inchikey[row]}\nSMILES: {records.smiles[row]}\n")
            stream.write(f"PRECURSORMZ: {records.precursor_mz[row]}\nPRECURSORTYPE: {records.adduct[row]}\n")
            peaks = [f"{mz} {height}\n" for mz, height in zip(records.mz[row], records.intensity[row], strict=True)]
            stream.write(f"Num Peaks: {len(peaks)}\n{''.join(peaks)}\n")
    return path


@main.command()
@work_folder
def levels(work):
    """CASMI 2016 against a library of MassBank's other labs: first with only isomers of its compounds, then whole."""
    truth = setup.truth_path("casmi2016")
    answers = {row["feature_id"]: row["smiles"] for row in setup.read_table(truth)}
    keys = {feature: models.skeleton_of(smiles) for feature, smiles in answers.items()}
    records = assembled.read_massbank(work)
    formulas = set(records.formula[np.isin(records.inchikey.astype("U14"), list(keys.values()))])
    records = records.take(np.isin(records.formula, list(formulas)) & (records.contributor != "CASMI_2016"))
    is_answer = np.isin(records.inchikey.astype("U14"), list(keys.values()))
    for name, library in (("isomers", records.take(~is_answer)), ("whole", records)):
        evidence = metaid.Evidence(library=[write_library(library, work / f"{name}.msp")])
        options = {"databases": [data.DEFAULT, truth], "evidence": evidence, "trust_input": True}
        rows = identify(truth.with_name("spectra.mgf"), work, "levels", **options)
        rows = [row for row in rows if row["formula"] in set(library.formula)]
        named = [row for row in rows if row["level"] <= 2]
        wrong = sum(row["inchikey"][:14] != keys[row["feature_id"]] for row in named)
        print(f"{name:8}{len(rows)} queries have isomers in it; {len(named)} get level 1 or 2, {wrong} wrongly")


if __name__ == "__main__":
    main()
