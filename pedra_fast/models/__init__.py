"""Networks, and the runtimes that run them."""

from .environment import set_library_defaults

set_library_defaults()
