"""Networks that map images on the 0-255 scale to one feature vector each."""

from keras_ssl.backbones._convolutional import ConvNet, ResNet
from keras_ssl.backbones._pretrained import pretrained
from keras_ssl.backbones._vit import ViT

__all__ = ["ConvNet", "ResNet", "ViT", "pretrained"]
