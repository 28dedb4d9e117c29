"""Repairing the transitions that leak in assembly code. docs/harden.md describes the method."""
