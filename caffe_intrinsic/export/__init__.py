"""Models for other tools: Model Zoo directories and ONNX graphs."""
