"""`pedra overlay`: a video with its boxes, trails and events, beside the bird's-eye view."""
