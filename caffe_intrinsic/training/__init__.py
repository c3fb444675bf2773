"""Trains a solver prototxt with real Caffe or with PyTorch."""
