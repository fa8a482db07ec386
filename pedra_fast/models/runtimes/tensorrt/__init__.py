"""The TensorRT runtime, for `tensorrt` 10 or 11, or for `tensorrt_rtx`."""
