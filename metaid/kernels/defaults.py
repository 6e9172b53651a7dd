"""The kernel stage's defaults and limits. The command line's help shows them, so this imports nothing."""

# Adding the other kernels changed nothing in cross-validation, and takes half as long again.
DEFAULT_KERNELS = "PPK + NB + NI + LI + RLI + FLI + HFI + HLI + CEC + MFC"

# Training holds spectra times landmarks in float32, and the kernel file ten bytes for each pair of landmarks.
ALL_UP_TO = 20_000  # in a library of at most this many spectra, all are landmarks
USUAL_LANDMARKS = 10_000  # in a larger library
MIN_LANDMARKS, MAX_LANDMARKS = 10, 40_000
