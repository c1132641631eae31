"""A plugin with which pydicom decompresses frames through imagecodecs."""

from typing import Any

from keras_ssl.data._images._decoders import _jpeg2000


def decoder_for(syntax: str) -> Any:
    """A decoder of our own, so that those of the user's program stay as they are."""
    from pydicom import pixels, uid
    from pydicom.pixels.decoders.base import Decoder

    syntax = uid.UID(syntax)
    for syntaxes, function in (
        (uid.JPEGTransferSyntaxes, jpeg),
        (uid.JPEGLSTransferSyntaxes, jpeg_ls),
        (uid.JPEG2000TransferSyntaxes, jpeg_2000),
    ):
        if syntax in syntaxes:
            decoder = Decoder(syntax)
            decoder.add_plugin("imagecodecs", (__name__, function.__name__))
            return decoder
    try:
        return pixels.get_decoder(syntax)
    except NotImplementedError:
        name = syntax.name if syntax.is_valid else "unknown"
        raise ValueError(
            f"it is a DICOM file whose transfer syntax ({name}) cannot be read"
        ) from None


def is_available(syntax: str) -> bool:
    """pydicom asks this of a plugin."""
    return True


def jpeg(frame: bytes, runner: Any) -> bytes:
    import imagecodecs

    # The same space on both sides converts nothing, since pydicom does that by the file's tags.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    x = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space, out=_room(runner))
    return _handed_over(x, runner)


def jpeg_ls(frame: bytes, runner: Any) -> bytes:
    import imagecodecs

    return _handed_over(imagecodecs.jpegls_decode(frame, out=_room(runner)), runner)


def jpeg_2000(frame: bytes, runner: Any) -> bytes:
    import imagecodecs

    _jpeg2000.checked_header(frame)
    # The codec undoes these two itself.
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    return _handed_over(imagecodecs.jpeg2k_decode(frame, planar=False), runner)


def _room(runner: Any) -> Any:
    """A frame that is larger than its file said does not fit, and so is never decoded."""
    return bytearray(runner.rows * runner.columns * runner.samples_per_pixel * 2)


def _handed_over(x: Any, runner: Any) -> bytes:
    runner.set_option("planar_configuration", 0)
    return x.astype(runner.pixel_dtype).tobytes()
