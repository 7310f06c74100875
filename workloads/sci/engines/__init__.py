"""The kernels for each kind of device, behind one interface, and the memory that they may use."""
