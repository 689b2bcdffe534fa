"""From a run to an ONNX file that plays without our code."""
