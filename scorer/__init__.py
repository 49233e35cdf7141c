"""A trajectory and a policy, to a verdict. No clock and no I/O."""
