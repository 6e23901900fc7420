"""Tests of hypotheses: likelihood ratio and score tests, and which models are nested."""
