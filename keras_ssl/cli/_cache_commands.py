"""The commands of the cache."""

import click

from keras_ssl._base import cache_folder


@click.group()
def cache() -> None:
    """Look at the cache of decoded images, features and downloads, or empty it."""


@cache.command()
def info() -> None:
    """Print where it is, and how much it holds."""
    try:
        limit = cache_folder.limit()
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Folder: {cache_folder.root()}")
    for kind, size in cache_folder.sizes().items():
        click.echo(f"{kind.capitalize()}: {size / 1e6:,.1f} MB")
    click.echo(f"Limit for images and features: {limit / 1e9:g} GB [KERAS_SSL_CACHE_GB]")


@cache.command()
def clear() -> None:
    """Delete all that it holds. Your own files are untouched."""
    size = sum(cache_folder.sizes().values())
    try:
        cache_folder.clear()
    except OSError as error:
        raise click.ClickException(f"Cannot delete {error.filename}: {error.strerror}.") from None
    click.echo(f"Deleted {size / 1e6:,.1f} MB in {cache_folder.root()}.")
