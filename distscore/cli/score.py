"""The `score` command."""

from typer import Typer

commands = Typer()
