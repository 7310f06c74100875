"""The method, alike on every engine. `convergence` runs the rounds, and `pipeline` the stages of one."""
