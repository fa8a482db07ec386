"""Networks, and the runtimes that run them."""
