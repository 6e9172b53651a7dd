"""What is learned from kernels: their weights, the SVMs and their calibration."""
