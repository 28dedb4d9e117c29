"""The `masklab` command. Heavy modules are imported inside each command, so that --help is quick."""

__all__ = ["load_ipython_extension"]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext masklab.cli` adds the magics `%masklab` and `%%masklab`."""
    from .magic import register

    register(shell)
