"""The `cohortd` command. Each command imports what it needs when it runs, so that `--help` stays quick."""

import gc
import io
import sys

import typer

from cohortd.errors import CohortdError
from cohortd_server.cli import (
    backup,
    console,
    credentials,
    demo,
    health,
    learn,
    race,
    replay,
    serve,
    simulate,
)
from cohortd_server.cli.remote import check_ins, erasure, inspection, rounds, rules, summary
from cohortd_server.cli.remote.audit import command as audit

app = typer.Typer(
    help="Tells federated-learning coordinators which clients to train on.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serve.serve)
app.command()(learn.learn)
app.command()(learn.pretrain)
app.command()(demo.demo)
app.command()(race.race)
app.command()(replay.replay)
app.command()(health.health)
app.command(rich_help_panel="Inspect", context_settings={"default_map": console.DEFAULTS})(console.console)
app.command(rich_help_panel="Back up")(backup.export)
app.command("import", rich_help_panel="Back up")(backup.import_)
app.add_typer(credentials.credentials_app, name="credentials")
app.add_typer(credentials.token_app, name="token")
app.add_typer(simulate.app, name="simulate")
for commands, panel in (
    (rounds, "Run rounds"),
    (check_ins, "Check devices in"),
    (inspection, "Inspect"),
    (summary, "Inspect"),
    (audit, "Inspect"),
    (rules, "Set rules"),
    (erasure, "Erase"),
):
    for command in commands.app.registered_commands:
        command.rich_help_panel = panel
    app.add_typer(commands.app)


def main() -> None:
    gc.freeze()  # else leaving walks all that was imported, which is a tenth of a short command's time
    if isinstance(sys.stdout, io.TextIOWrapper):  # an id outside the locale must not lose a leased cohort
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="cohortd")
    except (CohortdError, OSError) as error:
        sys.exit(f"error: {error}")
