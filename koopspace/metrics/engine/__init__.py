"""Matrices of distances and nearest neighbours for any `Batch`, in memory or on disk."""
