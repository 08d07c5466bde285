import sys

import click

from turnlane.cli.checkup import Checkup


@click.command()
def doctor() -> None:
    """Check the settings, the servers, the agents and the channels, and say how to mend each fault."""
    faults = 0
    for subject, is_well, text in Checkup().findings():
        faults += not is_well
        click.echo(f"{'ok   ' if is_well else 'FAULT'}  {subject}: {text}")
    click.echo(f"{faults} to mend." if faults else "All is well.")
    sys.exit(bool(faults))
