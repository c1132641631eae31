"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.report._page import answer_about
from keras_ssl.report._pictures import contact_sheet
from keras_ssl.report._tap_details import TapDetails, choose_tap

__all__ = ["TapDetails", "answer_about", "choose_tap", "contact_sheet"]
