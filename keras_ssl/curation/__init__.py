"""Puts features to work: search, near-copies, odd images, what to label, and doubtful labels."""

from keras_ssl.curation._doubts import doubtful_labels
from keras_ssl.curation._duplicates import duplicates
from keras_ssl.curation._index import Index
from keras_ssl.curation._outliers import outliers
from keras_ssl.curation._selection import select

__all__ = ["Index", "doubtful_labels", "duplicates", "outliers", "select"]
