"""The training methods. Each is a `keras.Model` that you compile and fit."""

from keras_ssl.models._barlow_twins import BarlowTwins
from keras_ssl.models._byol import BYOL
from keras_ssl.models._dino import DINO
from keras_ssl.models._distillation import Distillation
from keras_ssl.models._lejepa import LeJEPA
from keras_ssl.models._mae import MAE
from keras_ssl.models._method import Method
from keras_ssl.models._moco import MoCo
from keras_ssl.models._nnclr import NNCLR
from keras_ssl.models._queue import Queue
from keras_ssl.models._simclr import SimCLR
from keras_ssl.models._simsiam import SimSiam
from keras_ssl.models._supcon import SupCon
from keras_ssl.models._supervised import Supervised
from keras_ssl.models._swav import SwAV
from keras_ssl.models._teacher import Teacher
from keras_ssl.models._vicreg import VICReg

__all__ = [
    "BYOL",
    "DINO",
    "MAE",
    "NNCLR",
    "BarlowTwins",
    "Distillation",
    "LeJEPA",
    "Method",
    "MoCo",
    "Queue",
    "SimCLR",
    "SimSiam",
    "SupCon",
    "Supervised",
    "SwAV",
    "Teacher",
    "VICReg",
]
