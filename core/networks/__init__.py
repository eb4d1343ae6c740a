"""Architectures and their files: tensors in, tensors out."""
