"""The back end for ARMv6-M, on the Cortex-M0."""
