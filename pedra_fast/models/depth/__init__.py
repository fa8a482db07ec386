"""What `MetricDepth` and `Reconstructor` are built from."""

# It is on no index, and declares numpy<2, which it does not need.
VGGT_INSTALL = "pip install --no-deps einops git+https://github.com/facebookresearch/vggt"
