"""Shards and interrupted runs give what one whole job gives."""

import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from metaid.core.parallel import map_processes
from metaid.stages import rank
from metaid.store.recipe import read_recipe


def contents(path):
    arrays = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, node: arrays.update({name: node[()]}) if isinstance(node, h5py.Dataset) else None)
    return arrays


def assert_same(merged, whole):
    assert read_recipe(merged).digest == read_recipe(whole).digest
    np.testing.assert_equal(contents(merged), contents(whole))


@pytest.fixture
def sharded(metaid, tmp_path):
    def run(count, *command):
        shards = [tmp_path / f"{command[0]}.{number}.h5" for number in range(1, count + 1)]
        for number, shard in enumerate(shards, 1):
            metaid(*command, "--shard", f"{number}/{count}", "-o", shard)
        metaid("merge", *reversed(shards), "-o", tmp_path / f"{command[0]}.h5")
        return tmp_path / f"{command[0]}.h5"

    return run


def test_prediction_stages(sharded, identified):
    trees = sharded(3, "fragtree", identified / "spectra.h5")
    predictions = sharded(4, "predict", sharded(2, "kernel", trees))
    assert_same(trees, identified / "trees.h5")
    assert_same(predictions, identified / "predictions.h5")
    assert_same(sharded(25, "rank", predictions), identified / "ranks.h5")  # some of them empty


def test_training_stages(sharded, trained, monkeypatch):
    monkeypatch.setattr("metaid.training.pieces.BITS_IN_BATCH", 50)
    trees = sharded(2, "fragtree", trained / "library.h5", "--reference")
    kernels, fingerprints = sharded(2, "kernel", trees), sharded(3, "fingerprint", trained / "library.h5")
    model = sharded(3, "train", kernels, fingerprints)
    for merged, name in ((trees, "trees"), (kernels, "kernels"), (fingerprints, "fingerprints"), (model, "model")):
        assert_same(merged, trained / f"{name}.h5")


def test_kernel_strips_are_dealt_out(metaid, sharded, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("metaid.store.kernels.STRIP_ROWS", 8)
    metaid("kernel", trained / "trees.h5", "-o", tmp_path / "whole.h5")
    assert_same(sharded(3, "kernel", trained / "trees.h5"), tmp_path / "whole.h5")


def test_databases_in_shards_and_small_pieces(metaid, sharded, samples, tmp_path, monkeypatch):
    inputs = samples / "candidates.tsv", samples / "truth.tsv"
    metaid("fingerprint", *inputs, "-o", tmp_path / "whole.h5")
    monkeypatch.setattr("metaid.stages.index._PIECE_RECORDS", 9)
    monkeypatch.setattr("metaid.stages.index._MOST_OPEN_FILES", 3)
    assert_same(sharded(3, "fingerprint", *inputs), tmp_path / "whole.h5")


def test_result_folders(metaid, samples, identified, tmp_path):
    for number in (1, 2):
        metaid("identify", samples / "queries.mgf", "--shard", f"{number}/2", "-o", tmp_path / str(number))
    assert not (tmp_path / "1/report.html").exists()
    metaid("merge", tmp_path / "1", tmp_path / "2", "-o", tmp_path / "all")
    assert {path.name for path in (tmp_path / "all").iterdir()} == {path.name for path in identified.iterdir()}
    for name in ("features.tsv", "candidates.tsv"):
        assert (tmp_path / "all" / name).read_text() == (identified / name).read_text()


def test_merge_names_missing_repeated_and_foreign_shards(metaid, identified, trained, tmp_path):
    def shard(name, *options):
        metaid("rank", identified / "predictions.h5", *options, "-o", tmp_path / name)
        return tmp_path / name

    def error(*shards):
        return metaid("merge", *shards, "-o", tmp_path / "all.h5", status=1).stderr

    one, three = shard("one.h5", "--shard", "1/3"), shard("three.h5", "--shard", "3/3")
    assert "Missing shards: 2/3" in error(one, three)
    assert "1/3 is repeated" in error(one, shutil.copy(one, tmp_path / "copy.h5"), three)
    assert "odd.h5 is from another run" in error(shard("odd.h5", "--shard", "2/3", "--top", 1), one, three)
    metaid("rank", identified / "predictions.h5", "--shard", "0/3", "-o", tmp_path / "x.h5", status=2)
    metaid("kernel", trained / "trees.h5", "--shard", "1/2", "-o", tmp_path / "part.h5")
    result = metaid("train", tmp_path / "part.h5", trained / "fingerprints.h5", "-o", tmp_path / "x.h5", status=1)
    assert "Run first: metaid merge" in result.stderr


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_rerun_does_only_the_pieces_that_are_left(metaid, identified, tmp_path, monkeypatch, failure):
    monkeypatch.setattr("metaid.store.queries.PIECE_FEATURES", 6)
    write, started = rank._write, []

    def failing_once(*arguments):
        write(*arguments)
        started.append(arguments[-2].start)
        if len(started) == 3:
            raise failure

    monkeypatch.setattr(rank, "_write", failing_once)
    metaid("rank", identified / "predictions.h5", "-o", tmp_path / "ranks.h5", status=1)
    assert not (tmp_path / "ranks.h5").exists()
    metaid("rank", identified / "predictions.h5", "-o", tmp_path / "ranks.h5")
    assert started == [0, 6, 12, 12, 18]
    assert_same(tmp_path / "ranks.h5", identified / "ranks.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["ranks.h5"]


def test_pieces_that_outlived_their_output_are_cleared(metaid, identified, tmp_path, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr("metaid.store.checkpoints.remove_pieces", lambda output: None)
        metaid("rank", identified / "predictions.h5", "-o", tmp_path / "ranks.h5")
    assert len(list(tmp_path.iterdir())) == 2
    assert "up to date" in metaid("rank", identified / "predictions.h5", "-o", tmp_path / "ranks.h5").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["ranks.h5"]


def test_a_killed_job_s_partial_file_is_cleared(tmp_path):
    script = "import os, sys; from pathlib import Path; from metaid.store.atomic import atomic_path\n"
    script += "with atomic_path(Path(sys.argv[1])) as path:\n path.write_text('x'); sys.argv[2:] and os._exit(9)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "out.tsv", "die"], check=False)
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]
    subprocess.run([sys.executable, "-c", script, tmp_path / "out.tsv"], check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out.tsv"]


def test_a_dead_worker_is_an_error():
    with pytest.raises(RuntimeError, match="terminated abruptly"):
        list(map_processes(os._exit, [1, 1, 1], jobs=2))
