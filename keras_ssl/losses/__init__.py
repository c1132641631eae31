"""The objectives. Each takes a batch of embeddings and returns one number."""

from keras_ssl.losses._alignment import NegativeCosine
from keras_ssl.losses._contrastive import InfoNCE, NTXent, Spectral, SupCon
from keras_ssl.losses._redundancy import BarlowTwins, VICReg

__all__ = ["BarlowTwins", "InfoNCE", "NTXent", "NegativeCosine", "Spectral", "SupCon", "VICReg"]
