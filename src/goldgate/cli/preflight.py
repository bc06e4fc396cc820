"""`goldgate preflight`."""

from pathlib import Path

import click

from goldgate.cli.output import Output, suite_argument, with_output


@click.command()
@suite_argument
@click.option("--base-url", metavar="URL", help="Where the service is, in place of the suite's.")
@click.option("--session-id", metavar="ID", help="The session to use. By default a fresh one.")
@with_output
def preflight(
    suite_path: Path, base_url: str | None, session_id: str | None, output: Output
) -> int:
    """One round trip through a live service.

    Asks whether it is ready, chats, fetches that session's trace and sends feedback, up to the
    first step that fails. Writes the requests, the replies and a summary to a folder.
    """
    from goldgate.cli.options import suite_with
    from goldgate.system.user_code import run_blocking
    from goldgate.workflows.preflight.results import describe_preflight
    from goldgate.workflows.preflight.round_trip import run_preflight

    suite = suite_with(suite_path)
    result = run_blocking(run_preflight(suite, base_url=base_url, session_id=session_id))
    return output.show(describe_preflight(result))
