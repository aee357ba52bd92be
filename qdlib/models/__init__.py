"""Forecasting models.

- networks/ and ridge/ hold the paper's 14 neural networks and 8 kernel models.
- prony/, direct.py and baseline.py hold the other models, and adapters.py wraps a user's regressor.
- base.py defines the interface, and catalogue.py maps names to models.
- Trained models share fitting.py, which uses scaler.py, rollout_validation.py, ood_detection.py and conformal.py.
- One-step models share windows.py for their training data, and rollout.py for their forecasts.
- persistence.py saves and loads models.
"""
