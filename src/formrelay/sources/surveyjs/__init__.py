"""SurveyJS: a survey's JSON as a form, and a result as a record."""

from formrelay.sources.surveyjs.result import read_result
from formrelay.sources.surveyjs.survey import is_survey, read_survey

__all__ = ["is_survey", "read_result", "read_survey"]
