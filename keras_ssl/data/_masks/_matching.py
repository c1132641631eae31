"""Pairs masks with images, by their stems and then by their folders."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence

from keras_ssl.data._images._decoding import has_image_ending
from keras_ssl.data._layout._names import folded, listed

FRAME = re.compile(r"#\d+$")
_SUFFIX = re.compile(
    r"[ _.-](masks?|gt|labels?|labelids|seg|segmentation|anno?t?|annotation|l|m|p)(?=(#\d+)?$)"
)


def stem(path: str) -> str:
    """With the frame, if there is one. `1.jpg.png` has the stem of `1.jpg`."""
    name = folded(path.rpartition("/")[2])
    file = FRAME.sub("", name)
    bare = file.rpartition(".")[0] or file
    return (bare.rpartition(".")[0] if has_image_ending(bare) else bare) + name[len(file) :]


def bare_stem(path: str) -> str:
    return _SUFFIX.sub("", stem(path))


def match(ids: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """The mask of each image that has one."""
    images, masks = collections.defaultdict(list), collections.defaultdict(list)
    for each in dict.fromkeys(ids):
        images[stem(each)].append(each)
    for name in names:
        masks[stem(name) if stem(name) in images else bare_stem(name)].append(name)
    return dict(x for key in masks if key in images for x in _pairs(images[key], masks[key]))


def _pairs(images: list[str], masks: list[str]) -> Iterator[tuple[str, str]]:
    """Among files of one stem. Those whose folders agree best go first."""
    if len(images) == len(masks) == 1:
        yield images[0], masks[0]
        return
    folders = {x: folded(x).split("/")[:-1] for x in (*images, *masks)}
    words = {x: frozenset(re.findall(r"[^\W_]+", " ".join(folders[x]))) for x in folders}
    left, right = _telling(images, words), _telling(masks, words)
    # The frames of a thousand videos would be too many to compare pair by pair.
    sole_images, sole_masks = _sole(left), _sole(right)
    for key in sole_images.keys() & sole_masks.keys():
        yield sole_images[key], sole_masks[key]
        del left[sole_images[key]], right[sole_masks[key]]
    ranks = collections.defaultdict(list)
    for image, mask in itertools.product(left, right):
        # What is left over in `good` is not what is left over in `crack`.
        if left[image] <= words[mask] or right[mask] <= words[image]:
            last = sum(map(str.__eq__, folders[image][::-1], folders[mask][::-1]))
            agreement = len(words[image] & words[mask]), last, folders[image] == folders[mask]
            is_same = image == mask and min(len(images), len(masks)) > 1
            ranks[*agreement, stem(image) == stem(mask), is_same].append((image, mask))
    for rank in sorted(ranks, reverse=True):
        free = [(image, mask) for image, mask in ranks[rank] if image in left and mask in right]
        rivals, claims = sorted({x for x, _ in free}), sorted({x for _, x in free})
        if not len(rivals) == len(claims) == len(free):
            raise _ambiguous(rivals, claims)
        for image, mask in free:
            yield image, mask
            del left[image], right[mask]
    if len(left) == len(images):
        raise _ambiguous(images, masks)


def _telling(paths: list[str], words: dict[str, frozenset[str]]) -> dict[str, frozenset[str]]:
    """The words of each path's folders that not all the others have."""
    common = frozenset.intersection(*(words[x] for x in paths))
    return {x: words[x] - common for x in paths}


def _sole(telling: dict[str, frozenset[str]]) -> dict[frozenset[str], str]:
    counts = collections.Counter(telling.values())
    return {words: path for path, words in telling.items() if words and counts[words] == 1}


def _ambiguous(images: list[str], masks: list[str]) -> ValueError:
    return ValueError(
        f"Cannot tell which mask belongs to which image, among the masks {listed(masks)} and the "
        f"images {listed(images)}. Expected one mask for each image. Put the masks in subfolders "
        "named as those of the images, or give the files distinct names."
    )
