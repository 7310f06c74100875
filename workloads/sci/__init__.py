"""Selected configuration interaction, with a neural network or perturbation theory choosing the determinants.

Start with solver/pipeline.py, which is one round: de-duplication (solver/deduplication.py), selection
(solver/selection.py) and the eigenpair (solver/davidson.py). reference.py has the Slater-Condon rules in NumPy.
"""

KERNEL_VERSION = "1"
EFFORT_KEYS = ("checkpoint",)
