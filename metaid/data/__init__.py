"""The bundled model and structures. CREDITS.md names their sources."""

from pathlib import Path

DEFAULT = "default"
MODEL = Path(__file__).parent / "model.h5"
STRUCTURES = Path(__file__).parent / "structures.h5"
SUPPORT = Path(__file__).parent / "support.h5"  # the classifier of junk, for the rankers of format 1


def model_path(name: str | Path) -> Path:
    """The file behind `--model`: the word `default` names the bundled model."""
    return MODEL if str(name) == DEFAULT else Path(name)


def database_path(name: str | Path) -> Path:
    """The file behind `--db`: the word `default` names the bundled structures."""
    return STRUCTURES if str(name) == DEFAULT else Path(name)
