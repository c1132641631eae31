"""A folder's photos and their patches, as `concepts` reads them."""

from pathlib import Path

from keras_ssl._base.settings import DataConfig
from keras_ssl._concepts import patches
from keras_ssl.data.internal import Dataset, Images, open_dataset
from keras_ssl.zoo.internal import TrainedModel

MODEL = "dinov2-small"


def read(model: TrainedModel, folder: Path) -> tuple[Dataset, Images]:
    dataset = open_dataset(DataConfig(data=str(folder))).read(model.preprocessing)
    return dataset, patches.of(model.network, dataset)
