"""SurveyJS: a survey's JSON as a form, and a result as a record."""

from formrelay.formats.surveyjs.result import read_result
from formrelay.formats.surveyjs.survey import is_survey, read_survey

__all__ = ["is_survey", "read_result", "read_survey"]
