"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.transfer._classify import Classify
from keras_ssl.transfer._heads import Network
from keras_ssl.transfer._selection import Candidate, Choice, Selection
from keras_ssl.transfer._spreading import Unlabelled
from keras_ssl.transfer._task import Task

TASKS: dict[str, type[Task]] = {kind.name: kind for kind in (Classify,)}
