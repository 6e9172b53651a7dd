"""Writing HDF5 to a disk that may be full.

HDF5 cannot close a file once a write to it has failed: it prints errors, and may crash the process. So it writes
through a stream that never fails. The stream keeps the first error, which is raised outside HDF5.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


class _DeferredErrorStream(io.FileIO):
    """A file that keeps its first write error instead of raising it, and drops all later writes."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        whole = left = memoryview(data).cast("B")
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


# The streams of the files that are being written, by HDF5's number for each file.
_streams: dict[Any, _DeferredErrorStream] = {}


@contextmanager
def create_hdf5(path: Path) -> Iterator[h5py.File]:
    """Create an HDF5 file. A failed write raises its `OSError`, at the latest when the block ends."""
    with _DeferredErrorStream(path, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                _streams[file.id.fileno] = stream
                try:
                    yield file
                finally:
                    del _streams[file.id.fileno]
        finally:
            if stream.error:  # any other error follows from it
                raise stream.error


def raise_if_failed(group: h5py.Group) -> None:
    """Raise the error of any failed write to the group's file, so that a long stage ends early."""
    if (stream := _streams.get(group.id.fileno)) and stream.error:
        raise stream.error
