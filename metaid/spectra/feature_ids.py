"""Making the ids of features unique within each file."""

import numpy as np

from metaid.core.columns import IntArray
from metaid.spectra.features import Features
from metaid.spectra.scans import hash_keys


class FeatureIds:
    """Adds `_2`, `_3`... to the second and later features of a file that share an id."""

    def __init__(self, hashes: IntArray) -> None:
        """`hashes` is `hash_keys` of the file and id of every scan in the input. It is sorted in place."""
        hashes.sort()
        self._hashes = hashes
        self._uses = np.zeros(len(hashes), np.int32)  # counted at the first place of each hash

    def make_unique(self, features: Features, file: IntArray) -> None:
        """Rename the next block's features in place. A suffix that would give another record's id is passed over."""
        places = np.searchsorted(self._hashes, hash_keys(file, features.feature_id))
        following = np.minimum(places + 1, len(self._hashes) - 1)
        is_repeated = (self._hashes[following] == self._hashes[places]) & (following != places)
        for row in np.flatnonzero(is_repeated).tolist():
            place = places[row]
            self._uses[place] += 1
            if self._uses[place] > 1:
                stated = features.feature_id[row]
                while self._is_taken(file[row : row + 1], f"{stated}_{self._uses[place]}"):
                    self._uses[place] += 1
                features.feature_id[row] = f"{stated}_{self._uses[place]}"

    def _is_taken(self, file: IntArray, feature_id: str) -> bool:
        wanted = hash_keys(file, [feature_id])[0]
        place = np.searchsorted(self._hashes, wanted)
        return bool(place < len(self._hashes) and self._hashes[place] == wanted)
