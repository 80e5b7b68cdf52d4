"""The commands for job files: `run`, `plan` and `schema`."""

from typing import Annotated

from typer import Argument, Option, Typer

from distscore.cli.running import Running, with_options

commands = Typer()

JobFile = Annotated[str, Argument(metavar="JOB.toml", help="The job file.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Replace a key of the job, such as kernel.bandwidth=2.")
]


@commands.command()
@with_options(running=Running)
def run(job: JobFile, running: Running, settings: Settings = None) -> None:
    """Run a job here and wait. Running it again resumes it."""
    from distscore.job import specified

    running.run(specified(job, settings=settings or ()))


@commands.command()
@with_options(running=Running)
def plan(job: JobFile, running: Running, settings: Settings = None) -> None:
    """Check a job, and print its units, memory and work."""
    from distscore.engine.description import describe_plan
    from distscore.job import execution_options, prepare, specified

    execution = execution_options(running.scheduler, running.cluster, running.workers, running.memory)
    print(describe_plan(prepare(specified(job, running.output, settings or ())).plan, execution))


@commands.command()
def schema() -> None:
    """Print the JSON Schema of job files, for editors."""
    from distscore.jobfile import json_schema

    print(json_schema())
