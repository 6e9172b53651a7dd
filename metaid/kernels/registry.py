"""The table of kernels, and the parsing of their sums and products.

To add a kernel, write a class that follows `ProfileKernel`, and give it a line in `KERNELS`.
"""

import re
from collections.abc import Callable, Mapping
from typing import Protocol

from metaid.core.columns import FloatArray
from metaid.core.errors import InputError
from metaid.kernels.peaks import PeakKernel
from metaid.kernels.profiles import Profiles
from metaid.kernels.radial import ElementCountKernel, IonKindKernel, MeanFragmentKernel
from metaid.kernels.sparse import SparseKernels
from metaid.kernels.subtrees import SubtreeKernel

# Saved in models. A change to any kernel's values, or to the profiles, needs a new name.
KERNEL_METHOD = "trees-and-peaks-1"


class ProfileKernel(Protocol):
    """Compares queries with a fixed set of landmarks.

    It is constructed from the landmarks' profiles and a mapping from kernel names to *channels*, which are places on
    the middle axis of the output. A class that has several names in `KERNELS` gets all that are wanted at once.
    """

    def add_rows(self, queries: Profiles, out: FloatArray) -> None:
        """Write unnormalised values to this kernel's channels of `out`: zeroed float32 (queries, channels, landmarks).

        Several threads may call this at once.
        """


type KernelClass = Callable[[Profiles, Mapping[str, int]], ProfileKernel]

# Models store a column for each kernel that they use, in this order. So never reorder these lines.
KERNELS: dict[str, KernelClass] = {
    "NB": SparseKernels,  # fragment formulas, present or not
    "NI": SparseKernels,  # fragment formulas, by intensity
    "LB": SparseKernels,  # losses along edges, present or not
    "LC": SparseKernels,  # losses along edges, counted
    "LI": SparseKernels,  # losses along edges, by intensity
    "RLB": SparseKernels,  # losses from the root, present or not
    "RLI": SparseKernels,  # losses from the root, by intensity
    "CP2": SparseKernels,  # paths of two losses
    "CPC": SparseKernels,  # paths of any length
    "FLI": SparseKernels,  # losses between any two fragments, by intensity
    "HFI": SparseKernels,  # fragment formulas without their hydrogens, by intensity
    "HLI": SparseKernels,  # losses from the root without their hydrogens, by intensity
    "CSC": SubtreeKernel,  # common subtrees
    "PPK": PeakKernel,  # masses of peaks, and of precursor minus peak
    "CEC": ElementCountKernel,  # element counts of the molecule
    "MFC": MeanFragmentKernel,  # mean composition of the fragments
    "ION": IonKindKernel,  # polarity and kind of adduct
}


def parse_kernels(expression: str) -> tuple[str, ...]:
    """The distinct terms of a sum of products, such as `PPK + NI*CEC`. Raises ValueError for an unknown name."""
    terms = [[name.strip() for name in term.split("*")] for term in re.split("[+,]", expression.upper())]
    if unknown := [name for term in terms for name in term if name not in KERNELS]:
        raise ValueError(f"{unknown[0]!r} is not a kernel; choose from {', '.join(KERNELS)}")
    return tuple(dict.fromkeys("*".join(term) for term in terms))


def kernels_in(terms: tuple[str, ...], source: str = "The model or kernel file") -> tuple[str, ...]:
    """The names of the kernels that stored terms use, in the order of `KERNELS`.

    A name that a later release added raises an InputError, which names `source` as the place of the terms.
    """
    used = {name for term in terms for name in term.split("*")}
    if unknown := used - KERNELS.keys():
        raise InputError(f"{source} uses the kernel {min(unknown)}, which this release lacks. Upgrade metaid.")
    return tuple(name for name in KERNELS if name in used)


def build_kernels(landmarks: Profiles, names: tuple[str, ...]) -> list[ProfileKernel]:
    """Kernels that together fill one channel for each name, in the order of `names`."""
    channels: dict[KernelClass, dict[str, int]] = {}
    for channel, name in enumerate(names):
        channels.setdefault(KERNELS[name], {})[name] = channel
    return [kernel_class(landmarks, own) for kernel_class, own in channels.items()]
