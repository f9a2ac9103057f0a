"""Simulated venues, and the demo and backtest that trade on them."""
