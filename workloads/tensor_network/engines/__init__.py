"""The pairwise product of tensors on each kind of device, behind one interface."""
