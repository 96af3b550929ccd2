"""`nbflow completion`."""

import click

from nbflow.cli.options import examples


@click.command(
    epilog=examples(
        'eval "$(nbflow completion bash)"  # in ~/.bashrc',
        "nbflow completion fish > ~/.config/fish/completions/nbflow.fish",
    )
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script that completes commands, options and ids."""
    from click.shell_completion import shell_complete

    root = click.get_current_context().find_root().command
    shell_complete(root, {}, "nbflow", "_NBFLOW_COMPLETE", f"{shell}_source")
