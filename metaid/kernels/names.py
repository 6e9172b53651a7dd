"""The kernels' names, and sums and products of them. No heavy import, as the command line's help reads this."""

import re

# Saved in models. A change to any kernel's values, or to the profiles, needs a new name.
KERNEL_METHOD = "trees-and-peaks-1"

# Dot products of sparse vectors over a tree (Shen et al. 2014; Dührkop et al. 2015).
SPARSE = {
    "NB": "fragment formulas, present or not",
    "NI": "fragment formulas, by intensity",
    "LB": "losses along edges, present or not",
    "LC": "losses along edges, counted",
    "LI": "losses along edges, by intensity",
    "RLB": "losses from the root, present or not",
    "RLI": "losses from the root, by intensity",
    "CP2": "paths of two losses",
    "CPC": "paths of any length",
    "FLI": "losses between any two fragments, by intensity",
    "HFI": "fragment formulas without their hydrogens, by intensity",
    "HLI": "losses from the root without their hydrogens, by intensity",
}
KERNELS = SPARSE | {
    "CSC": "common subtrees",
    "PPK": "masses of peaks, and of precursor minus peak",
    "CEC": "element counts of the molecule",
    "MFC": "mean composition of the fragments",
    "ION": "polarity and kind of adduct",
}
# Adding the others changed nothing in cross-validation, and takes half as long again.
DEFAULT_KERNELS = "PPK + NB + NI + LI + RLI + FLI + HFI + HLI + CEC + MFC"

# Training holds spectra times landmarks in float32, and the kernel file ten bytes for each pair of landmarks.
ALL_UP_TO, USUAL_LANDMARKS = 20_000, 10_000
MIN_LANDMARKS, MAX_LANDMARKS = 10, 40_000


def parse_kernels(expression: str) -> tuple[str, ...]:
    """The terms of a sum of products, such as `PPK + NI*CEC`. Raises ValueError."""
    terms = [[name.strip() for name in term.split("*")] for term in re.split("[+,]", expression.upper())]
    if unknown := [name for term in terms for name in term if name not in KERNELS]:
        raise ValueError(f"{unknown[0]!r} is not a kernel; choose from {', '.join(KERNELS)}")
    return tuple(dict.fromkeys("*".join(term) for term in terms))
