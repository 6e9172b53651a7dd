"""Collecting the warnings that are logged during a run, so that its report can repeat them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def collect_warnings(paths: Sequence[Path]) -> Iterator[list[str]]:
    """Yield a list that receives every warning. `paths` lose their folders in it, since reports get passed on."""
    warnings: list[str] = []

    class WarningCollector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            message = record.getMessage()
            for path in paths:
                message = message.replace(str(path), path.name)
            warnings.append(message)

    logger = logging.getLogger("metaid")
    collector = WarningCollector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield warnings
    finally:
        logger.removeHandler(collector)
