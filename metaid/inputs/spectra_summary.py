"""What the user is told after spectra are read: how many are usable, and why the rest are not."""

import logging
from collections import Counter
from pathlib import Path

from metaid.core.errors import InputError
from metaid.spectra.exclusion import EXCLUDED
from metaid.spectra.features import OK, Features

log = logging.getLogger(__name__)

# Statuses that mean a fault in the input, rather than a sound spectrum of a kind that cannot be identified.
_FAULTS = {"bad_file", "bad_record", "truncated", "too_many_peaks", "no_polarity"}


class ReadingSummary:
    """Counts of features by status, and of remarks, with the first example of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.remarks = 0

    def add(self, features: Features) -> None:
        """Count a block of features."""
        self.counts.update(features.status.tolist())
        explained = features.reason != ""
        self.remarks += int((explained & (features.status == OK)).sum())
        for status in set(features.status[explained]) - set(self.examples):
            row = (explained & (features.status == status)).argmax()
            place = f"line {features.line[row]}" if features.line[row] else f"scan {features.feature_id[row]}"
            where = "" if status == "bad_file" else f"{features.source[row]}, {place}: "
            self.examples[status] = where + features.reason[row]

    def report(self, output: Path) -> None:
        """Log the counts. Raises `InputError` if no feature is usable."""
        skipped = [(status, count) for status, count in self.counts.most_common() if status != OK]
        if not self.counts[OK]:
            counts = ", ".join(f"{count} {status}" for status, count in skipped)
            raise InputError(f"No spectrum is usable ({counts}).\n{self.examples[skipped[0][0]]}")
        log.info("Read %d features, of which %d are usable, into %s.", self.counts.total(), self.counts[OK], output)
        for status, count in skipped:
            example = "." if status == EXCLUDED else f", such as {self.examples[status]}"
            log.log(logging.WARNING if status in _FAULTS else logging.INFO, "Skipped %d (%s)%s", count, status, example)
        if self.remarks:
            log.warning("%d usable feature(s) have a remark in `reason`, such as %s", self.remarks, self.examples[OK])
