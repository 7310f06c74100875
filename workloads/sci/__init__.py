"""Selected configuration interaction, which chooses determinants by perturbation theory, alone or with a network.

Start with solver/pipeline.py, which is one round: de-duplication (solver/deduplication.py), selection
(solver/selector.py) and the eigenpair (solver/davidson.py). reference.py has the Slater-Condon rules in NumPy.
"""

KERNEL_VERSION = "2"
EFFORT_KEYS = ("checkpoint",)
