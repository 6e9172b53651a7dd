"""`train` fits a fragment model of its own to a large library. Here the sample library is made to count as one."""

import h5py
import numpy as np
import pytest

# The only places where these tests reach into the package.
THRESHOLD = "metaid.training.corpus.MIN_STRUCTURES_FOR_FRAGMENTS"
LEARNING_RATE = "metaid.fragmenter.fit._Schedule.rate_at"


def contents(path, group="/"):
    arrays = {}
    with h5py.File(path) as file:
        file[group].visititems(
            lambda name, node: arrays.update({name: node[()]}) if isinstance(node, h5py.Dataset) else None
        )
    return arrays


@pytest.fixture(scope="module")
def train(metaid, trained):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(THRESHOLD, 12)
        yield lambda *options: metaid("train", trained / "kernels.h5", trained / "fingerprints.h5", *options)


@pytest.fixture(scope="module")
def model(train, tmp_path_factory):
    path = tmp_path_factory.mktemp("fragments") / "model.h5"
    assert "SVMs and the fragment model" in train("--jobs", 1, "-o", path).stderr
    return path


def inherited(metaid, model):
    (line,) = (line for line in metaid("info", model).stdout.splitlines() if line.startswith("inherited"))
    return line


def test_the_fragment_model_is_the_librarys_own(metaid, model, trained):
    assert "fragment model" in inherited(metaid, trained / "model.h5")
    assert "fragment model" not in inherited(metaid, model)
    own, bundled = contents(model, "fragments"), contents(trained / "model.h5", "fragments")
    assert 0 < len(own["common_ions"]) < len(bundled["common_ions"])


def test_the_fit_learns_to_tell_the_librarys_isomers_apart(metaid, table, train, model, samples, tmp_path, monkeypatch):
    """The baseline is the same network at its first weights, which already knows what a structure can break into."""
    monkeypatch.setattr(LEARNING_RATE, lambda *_: 0.0)
    train("--jobs", 1, "-o", tmp_path / "unfitted.h5")

    def top1(model):
        folder = tmp_path / model.stem
        databases = "--db", samples / "candidates.tsv", "--db", tmp_path / "library.tsv"
        options = "--model", model, *databases, "--score", "fragments", "--no-report"
        metaid("identify", samples / "library.msp", *options, "-o", folder)
        return float(metaid("evaluate", folder / "ranks.h5").stdout.splitlines()[1].split("\t")[3])

    metaid("export", model, "--table", "structures", "-o", tmp_path / "library.tsv")
    assert top1(model) >= top1(tmp_path / "unfitted.h5") + 8  # 49 and 31


@pytest.mark.parametrize("count", [2, 3])
def test_the_first_shard_fits_it_alone_and_shards_merge_to_the_whole(metaid, train, model, tmp_path, count):
    shards = [tmp_path / f"{number}.h5" for number in range(1, count + 1)]
    first, *others = (train("--shard", f"{shard.stem}/{count}", "-o", shard).stderr for shard in shards)
    assert "Fitting 0 SVMs and the fragment model" in first
    assert not any("fragment model" in messages for messages in others)
    metaid("merge", *reversed(shards), "-o", tmp_path / "merged.h5")
    np.testing.assert_equal(contents(tmp_path / "merged.h5"), contents(model))
    assert inherited(metaid, tmp_path / "merged.h5") == inherited(metaid, model)
