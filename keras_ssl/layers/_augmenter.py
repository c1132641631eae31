"""The augmentation layer."""

from collections.abc import Sequence
from typing import Any, Self

import keras
from keras import ops

from keras_ssl._backend import replicas
from keras_ssl._base import checks, notes
from keras_ssl._maths import Tensor, draws
from keras_ssl.layers import _colour, _geometry

_DRAWS = (
    *("top", "left", "flip", "vertical_flip", "blur", "sigma"),
    *("jitter", "brightness", "contrast", "saturation", "hue", "grayscale", "solarize"),
)

_GREY = {"saturation": 0.0, "hue": 0.0, "grayscale_probability": 0.0}
# Changes to the constructor's defaults.
PRESETS: dict[str, dict[str, Any]] = {
    "photo": {},
    "grey": {**_GREY, "brightness": 0.6, "contrast": 0.6, "blur_probability": 0.3},
    "medical": {**_GREY, "crop_area": (0.5, 1.0), "flip_probability": 0.0},
    "aerial": {"vertical_flip_probability": 0.5, "hue": 0.03, "grayscale_probability": 0.05},
    "colour": {**_GREY, "brightness": 0.2, "contrast": 0.2},
}


@keras.saving.register_keras_serializable("keras_ssl")
class Augmenter(keras.layers.Layer):
    """Random resized crop, flip, blur, colour jitter, greyscale and solarization.

    Every choice is drawn per image, and the whole batch is processed at once with a few matrix
    products. Inputs are (batch, height, width, channels) on the 0-255 scale, and outputs are
    float32 on that scale. Saturation, hue and greyscale apply to three channels only. With
    `training=False` the images pass unchanged.

    Probabilities and ranges mean what they do in torchvision, but some steps differ, so that they
    can merge. A crop's edges may lie between pixels. The jitter always runs in the order of the
    arguments, and clips after brightness, after contrast and at the end. Hue is a rotation about
    the grey axis. Blur comes before the jitter, and is renormalized at the edges.

    Args:
        size: The side, or (height, width), of the output. `None` keeps the input's size.
        crop_area: The range of the crop's share of the image's area.
        crop_ratio: The range of the crop's width over its height.
        interpolation: `"bilinear"` or `"bicubic"`. Both antialias.
        flip_probability: The chance of a left-right flip.
        vertical_flip_probability: The chance of an upside-down flip.
        jitter_probability: The chance that the next four apply.
        brightness: Pixels are scaled by a factor within 1 ± `brightness`.
        contrast: The same for the distance from the image's mean grey.
        saturation: The same for the distance from each pixel's grey.
        hue: Colours turn by up to ± `hue` of a full circle.
        grayscale_probability: The chance of turning grey.
        blur_probability: The chance of a Gaussian blur.
        blur_sigma: The range of its deviation, in output pixels.
        solarize_probability: The chance that pixels of 128 or more are inverted.
        seed: For use on its own. In a method, draws come from the method's seed and step.
        local: Whether its views are local ones. A method learns on those, but takes its targets
            from the others.

    Example:

    >>> augmenter = kssl.layers.Augmenter(size=24, blur_probability=0.5)
    >>> tuple(augmenter(np.zeros((8, 32, 32, 3), "uint8")).shape)
    (8, 24, 24, 3)
    """

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        *,
        crop_area: Sequence[float] = (0.2, 1.0),
        crop_ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        flip_probability: float = 0.5,
        vertical_flip_probability: float = 0.0,
        jitter_probability: float = 0.8,
        brightness: float = 0.4,
        contrast: float = 0.4,
        saturation: float = 0.4,
        hue: float = 0.1,
        grayscale_probability: float = 0.2,
        blur_probability: float = 0.0,
        blur_sigma: Sequence[float] = (0.1, 2.0),
        solarize_probability: float = 0.0,
        seed: int | None = None,
        local: bool = False,
        **kwargs: Any,
    ) -> None:
        # Half precision cannot address the pixels of a large image.
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.size = None if size is None else checks.size("size", size)
        self.crop_area = checks.interval("crop_area", crop_area, maximum=1)
        self.crop_ratio = checks.interval("crop_ratio", crop_ratio)
        self.interpolation = checks.choice("interpolation", interpolation, _geometry.FILTERS)
        self.flip_probability = _probability("flip", flip_probability)
        self.vertical_flip_probability = _probability("vertical_flip", vertical_flip_probability)
        self.jitter_probability = _probability("jitter", jitter_probability)
        self.brightness = checks.number("brightness", brightness)
        self.contrast = checks.number("contrast", contrast)
        self.saturation = checks.number("saturation", saturation)
        self.hue = checks.number("hue", hue, maximum=0.5)
        self.grayscale_probability = _probability("grayscale", grayscale_probability)
        self.blur_probability = _probability("blur", blur_probability)
        self.blur_sigma = checks.interval("blur_sigma", blur_sigma)
        self.solarize_probability = _probability("solarize", solarize_probability)
        self.seed, self.local = seed, checks.flag("local", local)
        self.generator = keras.random.SeedGenerator(seed)

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """An augmenter for a kind of image.

        Args:
            name: `"photo"`; `"grey"`, which varies tone and sharpness more; `"medical"`, which
                keeps sides apart and crops mildly; `"aerial"`, which also flips upside down and
                keeps most colour; or `"colour"`, for when colour is the signal.
            **changes: Any arguments of the constructor.
        """
        return cls(**{**PRESETS[checks.choice("preset", name, PRESETS)], **changes})

    def multi_crop(
        self, global_views: int = 2, local_views: int = 6, **local_changes: Any
    ) -> list[Self]:
        """An augmenter for each view: this one for the global views, and then local ones.

        Local views have 3/5 of the side, and show 5% to 30% of the image (Caron et al., 2020).

        Args:
            global_views: How many views are like this augmenter's.
            local_views: How many small ones follow.
            **local_changes: Any arguments of the constructor, for the local views. Give `size` if
                this augmenter has none.

        Example:

        >>> [each.size for each in kssl.layers.Augmenter(size=40).multi_crop(2, 1)]
        [(40, 40), (40, 40), (24, 24)]
        """
        config = {key: value for key, value in self.get_config().items() if key != "name"}
        counts = (
            checks.integer("global_views", global_views),
            checks.integer("local_views", local_views, 0),
        )
        size = local_changes.get("size") or self.size
        if size is None:
            raise ValueError("Local views need a size. Give `size` here, or to this augmenter.")
        local = {**config, **local_settings(size), **local_changes}
        return [self.from_config(x) for x in [config] * counts[0] + [local] * counts[1]]

    def build(self, input_shape: Sequence[int]) -> None:
        is_for_colour = self.saturation or self.hue or self.grayscale_probability
        if is_for_colour and len(input_shape) == 4 and input_shape[-1] not in (1, 3):
            notes.warn(
                f"The images have {input_shape[-1]} channels, so saturation, hue and greyscale, "
                "which are for RGB, are left out of the augmentation."
            )

    def call(
        self,
        images: Tensor,
        training: bool = True,
        seeds: Tensor | None = None,
        aspects: Tensor | None = None,
    ) -> Tensor:
        """`seeds`, one integer per image, replaces the layer's own source of draws.

        `aspects` is the true width over the height of each image, if they were stretched to fill
        one batch. Crops then have their shape in the true picture, and lie anywhere in it.
        """
        images = ops.cast(images, "float32")
        if not training:
            return images
        if len(images.shape) != 4 or None in tuple(images.shape[1:]):
            raise ValueError(
                "Augmenter expects (batch, height, width, channels) with a known size. "
                f"Received shape {tuple(images.shape)}. Resize and batch the images first."
            )
        if seeds is None:
            seed = keras.random.randint((), 0, 2**31 - 1, seed=self.generator)
            # Every replica draws the same seed, so its images go by their places in the batch.
            seeds = draws.fold(seed, replicas.first_row(images) + ops.arange(ops.shape(images)[0]))
        draw = _draws(seeds)
        x = self._reframe(images, draw, aspects)
        chances = self.jitter_probability, self.grayscale_probability, self.solarize_probability
        x = self._recolour(x, draw) if any(chances) else _colour.clip(x)
        shape = self.compute_output_shape(images.shape)
        return ops.reshape(ops.transpose(x, (0, 2, 1)), (-1, *shape[1:]))

    def _reframe(self, images: Tensor, draw: dict[str, Tensor], aspects: Tensor | None) -> Tensor:
        source = (images.shape[1], images.shape[2])
        sigma = _geometry.between(self.blur_sigma, draw["sigma"])
        sigma = ops.where(draw["blur"] < self.blur_probability, sigma, 1e-3)
        matrices = []
        for side, target, window in zip(
            source, self.size or source, self._windows(source, draw, aspects), strict=True
        ):
            matrix = _geometry.resampling(*window, side, target, self.interpolation)
            if self.blur_probability:
                matrix = ops.matmul(_geometry.blurring(sigma, target), matrix)
            matrices.append(matrix)
        return _geometry.resample(images, *matrices)

    def _cut_alike(
        self, maps: Tensor, source: tuple[int, int], seeds: Tensor, aspects: Any, stride: int
    ) -> Tensor:
        """The part of each image's map that its view shows, with a cell for `stride` pixels."""
        grid = [max(side // stride, 1) for side in self.size or source]
        matrices = []
        for side, cells, target, window in zip(
            source,
            maps.shape[1:3],
            grid,
            self._windows(source, _draws(seeds), aspects),
            strict=True,
        ):
            start, length = (x * cells / side for x in window)
            matrices.append(_geometry.resampling(start, length, cells, target, "bilinear"))
        x = _geometry.resample(ops.cast(maps, "float32"), *matrices)
        return ops.reshape(ops.transpose(x, (0, 2, 1)), (-1, *grid, maps.shape[3]))

    def _windows(
        self, source: tuple[int, int], draw: dict[str, Tensor], aspects: Tensor | None
    ) -> list[tuple[Tensor, Tensor]]:
        """The start and the length of each crop, down and across. A flip makes that negative."""
        areas, ratios = ops.split(draw["attempts"], 2, axis=1)
        true_width: Any = source[1] if aspects is None else source[0] * _column(aspects)
        *lengths, found = _geometry.crop_size(
            areas, ratios, (source[0], true_width), self.crop_area, self.crop_ratio
        )
        if aspects is not None:
            lengths[1], found = lengths[1] * source[1] / true_width[:, 0], True
        flips = (
            draw["vertical_flip"] < self.vertical_flip_probability,
            draw["flip"] < self.flip_probability,
        )
        windows = []
        for side, length, place, flip in zip(
            source, lengths, (draw["top"], draw["left"]), flips, strict=True
        ):
            start = ops.where(found, place, 0.5) * (side - length)
            windows.append(
                (ops.where(flip, start + length, start), ops.where(flip, -length, length))
            )
        return windows

    def _recolour(self, x: Tensor, draw: dict[str, Tensor]) -> Tensor:
        jitter = draw["jitter"] < self.jitter_probability

        def factor(name: str, strength: float) -> Tensor:
            limits = (max(0.0, 1 - strength), 1 + strength)
            return ops.where(jitter, _geometry.between(limits, draw[name]), 1.0)

        x = _colour.brightness_contrast(
            x, factor("brightness", self.brightness), factor("contrast", self.contrast)
        )
        if x.shape[1] == 3:
            hue = ops.where(jitter, _geometry.between((-self.hue, self.hue), draw["hue"]), 0.0)
            grey = draw["grayscale"] < self.grayscale_probability
            x = _colour.saturation_hue_grey(x, factor("saturation", self.saturation), hue, grey)
        if self.solarize_probability:
            x = _colour.solarize(x, draw["solarize"] < self.solarize_probability)
        return x

    def compute_output_shape(self, input_shape: Sequence[int]) -> tuple[int, ...]:
        return (input_shape[0], *(self.size or input_shape[1:3]), input_shape[3])

    def get_config(self) -> dict[str, Any]:
        names = (
            *("size", "crop_area", "crop_ratio", "interpolation", "flip_probability"),
            *("vertical_flip_probability", "jitter_probability", "brightness", "contrast"),
            *("saturation", "hue", "grayscale_probability", "blur_probability", "blur_sigma"),
            *("solarize_probability", "seed", "local"),
        )
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def local_settings(size: int | Sequence[int]) -> dict[str, Any]:
    """What makes local views of global ones of this size. Small networks and patches like fours."""
    sides = [min(side, max(8, round(side * 3 / 20) * 4)) for side in checks.size("size", size)]
    return {"size": sides, "crop_area": [0.05, 0.3], "local": True}


def crop_ratio_for(size: int | Sequence[int]) -> tuple[float, float]:
    """The usual range of shapes about that of a view, so that crops are not all stretched to it."""
    height, width = checks.size("size", size)
    return 3 / 4 * (width / height), 4 / 3 * (width / height)


def _draws(seeds: Tensor) -> dict[str, Tensor]:
    numbers = draws.uniform(seeds, len(_DRAWS) + 2 * _geometry.CROP_ATTEMPTS)
    named = {name: numbers[:, index] for index, name in enumerate(_DRAWS)}
    return {**named, "attempts": numbers[:, len(_DRAWS) :]}


def _column(aspects: Tensor) -> Tensor:
    # A replica with no rows runs on one of zeros.
    return ops.reshape(ops.maximum(ops.cast(aspects, "float32"), 1e-6), (-1, 1))


def _probability(of: str, value: float) -> float:
    return checks.number(f"{of}_probability", value, maximum=1)
