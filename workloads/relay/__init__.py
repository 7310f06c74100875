"""The Relay-BP decoder: its problems, its engines and its adapter.

Start with reference.py, which is the whole algorithm in NumPy. The fast check-node and variable-node updates are in
engines/cpu/min_sum.py and engines/gpu/min_sum.py, and the relay of legs is in the schedule.py beside each.
"""

KERNEL_VERSION = "1"
EFFORT_KEYS = ("shots",)
