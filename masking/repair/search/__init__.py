"""The search for cheap code that does not leak. Its inner loop is in ../src."""
