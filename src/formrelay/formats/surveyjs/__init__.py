"""Reads a SurveyJS survey as a form, and a result as a record. Routes that receive results belong in `web`."""

from formrelay.formats.surveyjs.result import read_result
from formrelay.formats.surveyjs.survey import is_survey, read_survey

__all__ = ["is_survey", "read_result", "read_survey"]
