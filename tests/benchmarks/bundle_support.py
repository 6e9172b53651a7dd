"""Write the bundled classifier of junk, from the model that has not seen the benchmarks' structures.

python -m tests.benchmarks.bundle_support WORK
"""

import sys
from pathlib import Path

import h5py

from metaid import data
from tests.benchmarks import models

if __name__ == "__main__":
    with h5py.File(models.train(Path(sys.argv[1]), "unseen")) as model, h5py.File(data.SUPPORT, "w") as bundled:
        model.copy("rankers/fused/support", bundled, "support")
