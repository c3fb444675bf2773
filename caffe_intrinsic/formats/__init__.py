"""Readers and writers for the Caffe and ONNX file formats."""
