"""The health check: whether a set of traces can support a verdict, and which of its rows cannot be used."""
