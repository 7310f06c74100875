"""Selected configuration interaction, which chooses determinants by perturbation theory, alone or with a network.

Start with solver/pipeline.py, which is one round. Its de-duplication, selection and eigenpairs are in solver/stages/,
and solver/convergence.py repeats it. reference.py has the Slater-Condon rules in NumPy.
"""

KERNEL_VERSION = "2"
EFFORT_KEYS = ("checkpoint",)
