"""`goldgate schema` and `goldgate completion`: help for editors and shells."""

import click

from goldgate.suite.spec import suite_schema


@click.command()
def schema() -> None:
    """Print the JSON Schema of goldgate.yaml, for editors."""
    click.echo(suite_schema(), nl=False)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the shell's completion script.

    Load it in your shell's start-up file: eval "$(goldgate completion bash)"
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, "goldgate", "_GOLDGATE_COMPLETE").source())
