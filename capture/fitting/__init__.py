"""Fitting a leakage model to the traces of a chip."""
