"""A method that keeps the views that its compiled step made."""

import keras

import keras_ssl as kssl


class Spy(kssl.models.SimCLR):
    """`seen` is (view, image, value) after the last step, gathered over all replicas."""

    def __init__(self, images, **kwargs):
        shape = images.shape[1:]
        flat = keras.Sequential([keras.Input(shape), keras.layers.Flatten(), keras.layers.Dense(2)])
        super().__init__(flat, kssl.layers.Projector(()), seed=0, **kwargs)
        self.seen = self.add_weight(
            shape=(2, len(images), images[0].size), initializer="zeros", trainable=False
        )
        self.compile(keras.optimizers.SGD(0.0))

    def forward(self, views, training):
        pixels = [keras.ops.reshape(view, (-1, self.seen.shape[2])) for view in views]
        outputs = super().forward(views, training)
        return [{**taps, "pixels": x} for taps, x in zip(outputs, pixels, strict=True)]

    def after_step(self, outputs):
        self.seen.assign(keras.ops.stack([view["pixels"] for view in outputs]))

    def views_of(self, images):
        self.fit(images, batch_size=len(images), verbose=0)
        return self.seen.numpy().reshape(2, *images.shape)
