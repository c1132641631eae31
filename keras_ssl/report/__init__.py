"""One offline HTML page about a run, or about several."""

from keras_ssl.report._page import write

__all__ = ["write"]
