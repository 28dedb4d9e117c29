"""The back end for Thumb-2, on the Cortex-M3 and M4."""
