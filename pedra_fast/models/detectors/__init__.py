"""Person detectors (a checkpoint, an ONNX file or a callable), and the search around them."""
