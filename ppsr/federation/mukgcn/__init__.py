"""MuKGCN, the paper's Algorithm 1. Only `training` needs jax."""
