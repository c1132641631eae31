"""The commands of the zoo."""

import json

import click

from keras_ssl.cli import _console


@click.group()
def zoo() -> None:
    """Keep trained encoders by name."""


@zoo.command("list")
def list_models() -> None:
    """List the names in the folders that KERAS_SSL_ZOO gives."""
    with _console.engine("zoo") as (module, _):
        names = module.list_models()
    for name in names:
        click.echo(name)


@zoo.command()
@click.argument("name")
def info(name: str) -> None:
    """Print the manifest of a zoo name or a zoo folder."""
    with _console.engine("zoo") as (module, _):
        manifest = module.info(name)
    click.echo(json.dumps(manifest, indent=2))


@zoo.command()
@click.argument("run")
@click.option("--name", required=True, help="Lower-case letters, digits, dots and hyphens.")
@click.option("--license", required=True, help="The licence of the weights, such as MIT.")
@click.option("--out", metavar="DIR", default="zoo", show_default=True, help="The zoo.")
def add(run: str, name: str, license: str, out: str) -> None:
    """Make a zoo folder of a finished run."""
    with _console.engine("zoo") as (module, _):
        folder = module.add(run, name, out, license=license)
    _console.tell(f"The model is in {folder}.")
