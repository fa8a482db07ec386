"""Inference runtimes (ONNX Runtime, TensorRT, torch), and the choice among them."""
