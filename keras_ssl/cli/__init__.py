"""The `keras-ssl` command. It only parses arguments and prints."""

import click

from keras_ssl._version import __version__
from keras_ssl.cli import _training, _using, _zoo

__all__ = ["main"]


@click.group(
    commands=[*_training.COMMANDS, *_using.COMMANDS, _zoo.zoo],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="keras-ssl")
def main() -> None:
    """Self-supervised image pretraining with Keras."""
