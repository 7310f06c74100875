"""Starting ranks: on this host, through mpiexec or srun, or with the user's own command."""
