"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.transfer import Anomaly, Classify, Multilabel, Regress, Segment
from keras_ssl.transfer._heads import Linear, Network
from keras_ssl.transfer._selection import Candidate, Choice, Selection
from keras_ssl.transfer._spreading import Unlabelled
from keras_ssl.transfer._task import MaskSource, Task
from keras_ssl.transfer._tiles import each, maps, sizes_of

TASKS: dict[str, type[Task]] = {
    kind.name: kind for kind in (Classify, Multilabel, Regress, Segment, Anomaly)
}
