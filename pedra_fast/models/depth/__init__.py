"""The networks of the depth method: metric depth in `metric`, and VGGT in `reconstructor`."""

# The package is on no index, and declares numpy<2, which it does not need.
VGGT_INSTALL = "pip install --no-deps einops git+https://github.com/facebookresearch/vggt"

# VGGT's budget on a CPU. Free memory is no guide there, since workers share it.
CPU_MEMORY_GB = 16.0
