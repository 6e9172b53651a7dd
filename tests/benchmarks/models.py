"""Models that have not seen what they are tested on. Each is trained once, and kept in the folder WORK."""

import gzip
import tarfile

from metaid.chem.structure import StructureError, standardise
from metaid.stages.fingerprint import compute_fingerprints
from metaid.stages.fragtree import compute_trees
from metaid.stages.kernel import compute_kernels
from metaid.stages.parse import parse_spectra
from metaid.stages.train import train_model
from tests.benchmarks import assembled
from tests.benchmarks import formulas_setup as setup

EXTERNAL = "graphccs_external1"


def skeleton_of(smiles):
    try:
        return standardise(smiles).inchikey[:14]
    except StructureError:
        return ""


def read_ccs():
    """The header, and each row's cells: smiles, inchikey14, adduct, ccs, method and source."""
    with gzip.open(setup.data() / "evidence/ccs.tsv.gz", "rt") as stream:
        header, *rows = (line.rstrip("\n").split("\t") for line in stream)
    return header, rows


def write_training_ccs(path):
    """Without the structures of the external set and of the contests."""
    header, rows = read_ccs()
    keys = {smiles: skeleton_of(smiles) for smiles in {row[0] for row in rows}}
    tested = {keys[row[0]] for row in rows if row[-1] == EXTERNAL}
    tested |= {skeleton_of(row["smiles"]) for name in setup.SETS for row in setup.read_table(setup.truth_path(name))}
    path.write_text("".join("\t".join(row) + "\n" for row in [header, *rows] if keys.get(row[0]) not in tested))


def write_siblings(work, path):
    """The compounds that have several adducts in the assembled runs."""
    records = assembled.read_massbank(work)
    runs = [assembled.merge_ions(records, contributor) for contributor in assembled.CONTRIBUTORS]
    path.write_text(
        "\n".join(["smiles", *sorted({s for ions in runs for s in ions.smiles[assembled.has_sibling(ions)]})])
    )


def prepare(work, name):
    """The first four steps. `other_labs` lacks the contributor CASMI_2016, and the others all test structures."""
    folder = work / ("unseen" if name == "landmarks" else name)
    folder.mkdir(parents=True, exist_ok=True)
    inputs, exclude = sorted((setup.data() / "library/open").iterdir()), []
    if name == "other_labs":
        with tarfile.open(archive := setup.data() / "library/open/massbank.tar.xz") as records:
            kept = (member for member in records if "CASMI_2016" not in member.name)
            records.extractall(folder / "massbank", kept, filter="data")
        inputs = [folder / "massbank" if path == archive else path for path in inputs]
    else:
        write_siblings(work, folder / "siblings.tsv")
        exclude = [*map(setup.truth_path, setup.SETS), folder / "siblings.tsv"]
    write_training_ccs(work / "ccs.tsv")
    parse_spectra(inputs, folder / "library.h5", exclude=exclude)
    compute_trees(folder / "library.h5", folder / "trees.h5", reference=True)
    compute_kernels(folder / "trees.h5", work / name / "kernels.h5", landmarks=10_000 if name == "landmarks" else None)
    compute_fingerprints([folder / "library.h5"], folder / "fingerprints.h5")
    return work / name / "kernels.h5", folder / "fingerprints.h5"


def train(work, name):
    """`unseen`; `landmarks`, the same on as many as a large library gets; or `other_labs`."""
    if not (model := work / name / "model.h5").exists():
        train_model(*prepare(work, name), model, ccs=work / "ccs.tsv")
    return model
