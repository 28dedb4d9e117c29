"""Words as expressions over masks and secrets."""
