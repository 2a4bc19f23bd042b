"""Algorithms that have a package of their own: options, cost model, kernels and evaluation."""
