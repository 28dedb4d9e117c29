"""A simulated twin of a measured capture, which ties each measured sample to an instruction."""
