"""The papers' claims, and the tuning behind them."""
