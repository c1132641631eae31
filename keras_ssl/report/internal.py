"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.report._class_details import class_details
from keras_ssl.report._explorer._contents import Findings, Shown, rows_to_show
from keras_ssl.report._explorer._page import explorer_page
from keras_ssl.report._page import answer_about, check_page, write_models
from keras_ssl.report._pictures import contact_sheet
from keras_ssl.report._tap_details import TapDetails
from keras_ssl.report._verdict import verdict

__all__ = [
    "Findings",
    "Shown",
    "TapDetails",
    "answer_about",
    "check_page",
    "class_details",
    "contact_sheet",
    "explorer_page",
    "rows_to_show",
    "verdict",
    "write_models",
]
