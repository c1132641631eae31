"""What an export is made of: a model, its classes if it has any, and its data if that is needed."""

import dataclasses
import warnings

import keras

from keras_ssl._base import stages
from keras_ssl.data import ImageSet
from keras_ssl.data.internal import DataConfig, Scored, tell
from keras_ssl.runs import _pixels
from keras_ssl.runs._jobs._request import Request, origin_of_run
from keras_ssl.runs._jobs._scoring import PathLike
from keras_ssl.runs._jobs._shipping import _classifiers, _converting, _trade_off
from keras_ssl.runs._jobs._shipping._class_file import Classes
from keras_ssl.zoo.internal import rendering_of


@dataclasses.dataclass
class Subject:
    source: PathLike
    model: keras.Model
    classes: Classes | None
    origin: DataConfig | None = None
    images: ImageSet | None = None
    scored: Scored | None = None

    def read(self, request: Request) -> None:
        """Reads this data, or else the model's own, if it says which that is."""
        own = self.classes.origin if self.classes else origin_of_run(self.source)
        self.origin = request.origin_to_learn_from(own)
        if self.origin is not None:
            remedy = "Say where the images and their labels are with --data and --labels."
            dataset, wanted = request.dataset(self.origin, remedy), rendering_of(self.model)
            tell([*dataset.assumptions, *dataset.of_pixels(wanted)])
            self.images, self.scored = dataset.images(wanted), dataset.scored(wanted)
            _pixels.check_range(self.model, self.images.x_train)

    def add_probe(self, tap: str, progress: stages.Report | None) -> None:
        if self.origin is None:
            raise _classifiers.lacks_labels(self.source)
        self.model, self.classes = _classifiers.probed(
            self.source, self.model, tap, self.scored, self.origin, progress
        )

    def trial(self, precision: str) -> _trade_off.Trial:
        names = None if self.classes is None else self.classes.names
        if self.classes and self.classes.has_learned_all and self.origin == self.classes.origin:
            warnings.warn(
                f"{self.source} has learned from all its labelled images, so both accuracies are "
                "higher than on new ones. Give others with --data to see the true loss.",
                stacklevel=2,
            )
        if self.images is not None:
            return _trade_off.trial(self.images, self.scored, names)
        unknown = f"{self.source} does not say which images it was trained on"
        if precision == "int8":
            raise ValueError(f"{unknown}, and int8 is calibrated and tested on them. Give --data.")
        warnings.warn(
            f"{unknown}, so it is tested on noise. Give --data for accuracy.", stacklevel=2
        )
        noise = _converting.test_images(self.model.input_shape[1:])
        return _trade_off.Trial(noise, noise, is_classifier=names is not None)
