"""The `masklab` command. Heavy modules are imported inside each command, so that --help is quick."""

__all__: list[str] = []
