"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.curation._clusters import clusters
from keras_ssl.curation._duplicates import NEIGHBOURS, grouped
from keras_ssl.curation._index import Neighbours, nearest_others
from keras_ssl.curation._outliers import oddness
from keras_ssl.curation._selection import MOST_TO_SELECT
