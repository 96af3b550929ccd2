"""`nbflow doctor`."""

import click

from nbflow.cli import options
from nbflow.cli.options import examples
from nbflow.cli.output import print_json

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command(epilog=examples("nbflow doctor"))
@options.as_json
def doctor(as_json: bool) -> None:
    """Check kernels, folders, clock and scheduler, and say what to do."""
    from nbflow.scheduler.upkeep.doctor import examine
    from nbflow.system.project import Project

    findings = examine(Project.find())
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            verdict = click.style(finding.verdict.ljust(8), fg=_COLOURS[finding.verdict])
            click.echo(f"{verdict} {finding.check.ljust(10)} {finding.message}")
    click.get_current_context().exit(int(any(each.verdict == "problem" for each in findings)))
