from dataclasses import dataclass

import h5py
import numpy as np
import pytest

from metaid.core.columns import Ragged, Table, TextArray, texts
from metaid.core.errors import InputError
from metaid.store import hdf5
from metaid.store.outputs import create_stage, is_current
from metaid.store.recipe import Recipe, Source
from metaid.store.stage import FORMAT_VERSION, open_stage


@dataclass(frozen=True)
class Inner(Table):
    pairs: Ragged


@dataclass(frozen=True)
class Outer(Table):
    name: TextArray
    inner: Inner
    optional: Inner | None = None


@dataclass(frozen=True)
class Settings:
    terms: tuple[str, ...]
    weight: float
    added_later: int = 7


def make_table(names):
    return Outer(texts(names), Inner(Ragged.of([[(i, i)] * i for i in range(len(names))], np.int16, 2)))


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "in.mgf").write_text("one")
    return Recipe("spectra", {"ppm": 5}, [Source.of("spectra", tmp_path / "in.mgf")])


@pytest.fixture
def stage(tmp_path, recipe):
    with create_stage(tmp_path / "out.h5", recipe) as file:
        hdf5.write(file, "numbers", np.random.default_rng(0).random(50_000))
    return tmp_path / "out.h5"


def test_appended_tables_read_back_by_rows(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        for names in ([], ["", "Caféine\0\n"], [], ["咖啡因", "d", "e"]):
            hdf5.write(file, "table", make_table(names))
        some = hdf5.read(file, "table", Outer, slice(1, 4))
        assert hdf5.count_rows(file, "table") == 5
    assert list(some.name) == ["Caféine\0\n", "咖啡因", "d"]
    assert [cell.tolist() for cell in some.inner.pairs] == [[[1, 1]], [], [[1, 1]]]
    assert some.optional is None


def test_a_field_that_an_older_file_lacks_takes_its_default(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        hdf5.write(file, "settings", Settings(("NI", "PPK"), np.float32(0.5), 1))
        del file["settings"].attrs["added_later"]
        assert hdf5.read(file, "settings", Settings) == Settings(("NI", "PPK"), 0.5, 7)


def test_an_output_is_current_until_an_input_or_setting_changes(stage, recipe, tmp_path):
    assert is_current(stage, recipe)
    assert not is_current(stage, recipe, force=True)
    assert not is_current(stage, Recipe("spectra", {"ppm": 6}, recipe.sources))
    (tmp_path / "in.mgf").write_text("two")
    assert not is_current(stage, Recipe("spectra", {"ppm": 5}, [Source.of("spectra", tmp_path / "in.mgf")]))


def test_a_failed_stage_leaves_the_earlier_output_and_nothing_else(stage, recipe, tmp_path):
    before = stage.read_bytes()
    with pytest.raises(KeyboardInterrupt), create_stage(stage, recipe):
        raise KeyboardInterrupt
    assert stage.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mgf", "out.h5"]


def test_inputs_and_other_files_are_never_overwritten(recipe, tmp_path):
    (tmp_path / "link.h5").symlink_to(tmp_path / "in.mgf")
    with pytest.raises(InputError, match="also an input"):
        is_current(tmp_path / "link.h5", recipe)
    (tmp_path / "other.mgf").write_text("precious")
    with pytest.raises(InputError, match="not a stage file"):
        is_current(tmp_path / "other.mgf", recipe, force=True)


def test_the_wrong_kind_names_the_command_for_the_right_one(stage):
    with pytest.raises(InputError, match="Run first: metaid kernel"), open_stage(stage, "kernels"):
        pass


def test_a_later_format_is_refused(stage):
    with h5py.File(stage, "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(InputError, match="Upgrade"), open_stage(stage):
        pass


@pytest.mark.parametrize("damage", [lambda b: b[:-999], lambda b: b[:90_000] + bytes(99) + b[90_099:], lambda b: b""])
def test_damage_is_a_message(stage, damage):
    stage.write_bytes(damage(stage.read_bytes()))
    with pytest.raises(InputError, match="damaged"), open_stage(stage) as file:
        hdf5.read_column(file, "numbers")
