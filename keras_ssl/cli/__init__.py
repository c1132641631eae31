"""The `keras-ssl` command. It only parses arguments and prints."""

from keras_ssl.cli._commands import main

__all__ = ["main"]
