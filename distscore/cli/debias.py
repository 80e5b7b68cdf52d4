"""The `debias` command."""

from typer import Typer

commands = Typer()
