"""The objectives. Each takes a batch of embeddings and returns one number."""

from keras_ssl._backend.replicas import gather
from keras_ssl.losses._alignment import NegativeCosine
from keras_ssl.losses._assignment import DINO, SwAV
from keras_ssl.losses._contrastive import NNCLR, InfoNCE, NTXent, Spectral, SupCon
from keras_ssl.losses._redundancy import BarlowTwins, VICReg

__all__ = [
    "DINO",
    "NNCLR",
    "BarlowTwins",
    "InfoNCE",
    "NTXent",
    "NegativeCosine",
    "Spectral",
    "SupCon",
    "SwAV",
    "VICReg",
    "gather",
]
