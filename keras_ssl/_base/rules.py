"""The rules of reading data that a recipe can turn off."""

import enum


class Rule(enum.StrEnum):
    """A stored run lists those that it does not follow, and so keeps its files and their pixels."""

    # Archives, DICOM, HEIC, AVIF and JPEG 2000 are read.
    FORMATS = "formats"
    # Splits, masks, columns and arrays are recognized under their many usual names.
    NAMES = "names"
    # Tables inside a folder label it. Masks beside photos and a NAS's own folders are left out, and
    # folders such as `no_label` are no class. A table's encoding is detected, and labels that are
    # measurements are refused.
    SIDE_FILES = "side_files"
    # Folders that are all named by years or dates are no classes.
    DATES = "dates"
    # Each frame or page of a file is an image, and a thumbnail is none.
    FRAMES = "frames"
    # No-data and white-is-zero tags are obeyed, and deep files keep their depth among bytes.
    TAGS = "tags"
    # A transparent image is shown on a background.
    ALPHA = "alpha"
    # Colours are converted to sRGB by the file's ICC profile.
    PROFILES = "profiles"
    # A DICOM file's window, or else its range, fills the 0-255 scale.
    WINDOWS = "windows"


# These change pixels, and so belong to a model. The others change which images there are.
OF_PIXELS = frozenset({Rule.TAGS, Rule.ALPHA, Rule.PROFILES, Rule.WINDOWS})
