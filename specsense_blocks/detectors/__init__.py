"""Detectors: batched samples in, a statistic and a p-value for each interval out."""
