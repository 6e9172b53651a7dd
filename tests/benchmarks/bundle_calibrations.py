"""Write the bundled calibrations of confidence, from the model that has not seen the benchmarks' structures.

python -m tests.benchmarks.bundle_calibrations WORK
"""

import sys
from pathlib import Path

import h5py

from metaid import data
from tests.benchmarks import models

if __name__ == "__main__":
    with h5py.File(models.train(Path(sys.argv[1]), "unseen")) as model:
        calibrations = {score: ranker["calibration"] for score, ranker in model["rankers"].items()}
        with h5py.File(data.CALIBRATIONS, "w") as bundled:
            for score, calibration in calibrations.items():
                model.copy(calibration, bundled, score)
