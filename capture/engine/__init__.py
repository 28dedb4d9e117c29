"""The lock-step engine, which makes traces: its C sources in `src/`, and the runners that drive it."""
