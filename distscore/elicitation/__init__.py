"""Eliciting forecasts as samples, after Zawadzki and Lahaie, *Nonparametric Scoring Rules* (2015)."""
