"""Forecasting with an LSTM."""
