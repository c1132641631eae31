"""The `keras-ssl` command. It only parses arguments and prints."""

import click

from keras_ssl._version import __version__
from keras_ssl.cli import (
    _cache_commands,
    _importing,
    _model_commands,
    _recipe_commands,
    _shipping_commands,
    _zoo_commands,
)

__all__ = ["main"]


@click.group(
    commands=[
        *_recipe_commands.COMMANDS,
        *_model_commands.COMMANDS,
        *_shipping_commands.COMMANDS,
        _zoo_commands.zoo,
        _cache_commands.cache,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="keras-ssl")
def main() -> None:
    """Self-supervised image pretraining with Keras."""


_WITHOUT_MODELS = ("report", "list", "info", "zoo", "cache")
for _name, _command in (*main.commands.items(), *_zoo_commands.zoo.commands.items()):
    if _name not in _WITHOUT_MODELS:
        _importing.option(_command)
