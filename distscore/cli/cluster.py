"""The commands for jobs that outlive the terminal."""

from typer import Typer

commands = Typer()
