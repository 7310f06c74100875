"""Selected configuration interaction, with a neural network or perturbation theory choosing the determinants."""

KERNEL_VERSION = "1"
EFFORT_KEYS = ("checkpoint",)
