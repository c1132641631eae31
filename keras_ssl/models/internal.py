"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.models._concept_head import (
    CONCEPTS,
    POOLED_PATCHES,
    ConceptHead,
    concept_head,
    patch_network,
    with_concepts,
)
from keras_ssl.models._encoder import Encoder, any_size, assemble_encoder, heads_of, run_heads
from keras_ssl.models._step._clock import Schedule
from keras_ssl.models._step._pacing import Paced, StopOnNonFinite
from keras_ssl.models._step._plan import Plan
from keras_ssl.models._step._terms import loss_terms, require_finite
from keras_ssl.models._step._views import augment, make_views
