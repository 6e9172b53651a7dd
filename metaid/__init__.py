"""Identify small molecules from tandem mass spectra.

The functions behind the commands are imported on first use, and take paths as `str` too. See docs/python-api.md.

>>> metaid.identify("spectra.mgf", "results")
>>> hits = [row for row in metaid.read_table("results/ranks.h5") if row["confidence"] >= 0.9]
"""

from importlib import import_module
from typing import Any

from metaid.core.errors import InputError

__version__ = "0.2.0"

# Each public name, and where it is defined. No name may be that of a subpackage, whose import would overwrite it.
_API = {
    "identify": "stages.identify.identify",
    "parse_spectra": "stages.parse.parse_spectra",
    "compute_trees": "stages.fragtree.compute_trees",
    "compute_kernels": "stages.kernel.compute_kernels",
    "compute_fingerprints": "stages.fingerprint.compute_fingerprints",
    "train_model": "stages.train.train_model",
    "predict_substructures": "stages.predict.predict_substructures",
    "rank_candidates": "stages.rank.rank_candidates",
    "merge_shards": "stages.merge.merge_shards",
    "write_report": "stages.report.write_report",
    "export": "stages.export.export",
    "read_table": "results.tables.read_table",
    "evaluate": "stages.evaluate.evaluate",
    "describe_stage": "stages.info.describe_stage",
    "compute_statistics": "stages.stats.stats",
    "analyse_frame": "stages.stats_frames.analyse_frame",
    "Evidence": "rank.settings.Evidence",
    "HoldOut": "stages.parse.HoldOut",
    "Samples": "stats.settings.Samples",
    "Preprocessing": "stats.settings.Preprocessing",
    "StatisticsModel": "stats.settings.Model",
}
__all__ = ["InputError"]
__all__.extend(_API)


def __getattr__(name: str) -> Any:
    """Import a public name on its first use. A function is wrapped so that it accepts text for paths."""
    if name not in _API:
        raise AttributeError(f"module 'metaid' has no attribute {name!r}")
    from metaid.core.arguments import accept_text

    module, _, attribute = _API[name].rpartition(".")
    found = getattr(import_module(f"metaid.{module}"), attribute)
    if not isinstance(found, type):
        found = accept_text(found)
        found.__module__, found.__name__, found.__qualname__ = __name__, name, name  # so that it pickles
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
