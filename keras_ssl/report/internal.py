"""What the other packages of `keras_ssl` use of this one. None of it is promised to users."""

from keras_ssl.report._answer import verdict
from keras_ssl.report._browsing import MOST_PHOTO_BYTES, About, Photo, next_fit, webp
from keras_ssl.report._concept_pages import Gallery, concepts_page, explanations_page
from keras_ssl.report._details import TapDetails, class_details, task_details
from keras_ssl.report._explorer import Code, Copies, Findings, Shown, explorer_page, rows_to_show
from keras_ssl.report._fitted import of_fitted
from keras_ssl.report._page import answer_about, check_page, write_fitted, write_models
from keras_ssl.report._pictures import contact_sheet
from keras_ssl.report._templates import shareable
