"""Baselines on the frozen features of DINOv2."""
