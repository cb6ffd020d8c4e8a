"""Splits, distillation, trainers, tuning and metrics."""
