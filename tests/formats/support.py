"""Builders of spectrum files, and ways to read them back."""

import base64
import csv
import io
import zipfile
import zlib
from pathlib import Path

import numpy as np

from metaid.formats.common.files import open_members
from metaid.formats.spectra.detect import read_scans
from metaid.spectra.features import Features
from metaid.stages.parse import parse_spectra
from metaid.store import hdf5
from metaid.store.stage import open_stage

CASES = Path(__file__).with_name("cases")
CAFFEINE = "Cn1cnc2c1c(=O)n(C)c(=O)n2C"
PEAKS = [(110.0713, 180), (138.0662, 999), (195.0877, 420)]


def read_expectations(path):
    with path.open(encoding="utf-8") as stream:
        return {row["file"]: row for row in csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE)}


def load(path):
    with open_stage(path, "spectra") as file:
        return hdf5.read(file, "features", Features)


def parse(folder, *inputs, **options):
    parse_spectra(inputs, folder / "parsed.h5", jobs=1, **options)
    return load(folder / "parsed.h5")


def save(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def zipped(data, *names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names or ("table.csv", "__MACOSX/._table.csv"):
            archive.writestr(name, b"" if "MACOSX" in name else data)
    return buffer.getvalue()


def scans_of(path):
    """As the reader gives them, before any grouping."""
    return [scan for member in open_members(path) for scan in read_scans(member, group=iter)]


def mgf(peaks=PEAKS, **fields):
    fields = {"PEPMASS": 195.0877, "CHARGE": "1+", **fields}
    lines = [f"{key}={value}" for key, value in fields.items() if value is not None]
    return "\n".join(["BEGIN IONS", *lines, *(f"{mz} {height}" for mz, height in peaks), "END IONS", ""])


def param(name, value="", unit=""):
    return f'<cvParam cvRef="MS" accession="MS:9999999" name="{name}" value="{value}"{unit and f" unitName={unit!r}"}/>'


def _array(name, data, codec, pack):
    packed = base64.b64encode(pack(np.array(data, "<f8"))).decode()
    terms = param("64-bit float") + "".join(map(param, codec.split(" + "))) + param(name)
    return f"<binaryDataArray>{terms}<binary>{packed}</binary></binaryDataArray>"


def mzml_scan(
    rt_s, peaks, precursor=None, mode="positive", half_width=0.5, codec="zlib compression", pack=zlib.compress, event=""
):
    """`event` has further terms of the scan. A third column of `peaks` is their inverse mobility."""
    terms = param("ms level", 2 if precursor else 1) + param(f"{mode} scan")
    terms += f"<scanList><scan>{param('scan start time', rt_s / 60, 'minute')}{event}</scan></scanList>"
    if precursor:
        window = param("isolation window target m/z", precursor)
        if half_width:
            window += "".join(param(f"isolation window {side} offset", half_width) for side in ("lower", "upper"))
        terms += f"<precursorList><precursor><isolationWindow>{window}</isolationWindow></precursor></precursorList>"
    names = ["m/z array", "intensity array", "mean inverse reduced ion mobility array"]
    columns = np.transpose(peaks) if len(peaks) else [[], []]
    arrays = "".join(_array(name, column, codec, pack) for name, column in zip(names, columns, strict=False))
    return f"{terms}<binaryDataArrayList>{arrays}</binaryDataArrayList>"


def mzml(scans, prolog=""):
    spectra = "\n".join(f'<spectrum id="scan={n}">{scan}</spectrum>' for n, scan in enumerate(scans, 1))
    root = '<mzML xmlns="http://psi.hupo.org/ms/mzml" version="1.1.0">'
    return f'<?xml version="1.0"?>{prolog}{root}<run><spectrumList>{spectra}</spectrumList></run></mzML>'
