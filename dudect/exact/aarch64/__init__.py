"""The exact check on AArch64, under Unicorn."""
