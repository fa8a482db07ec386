"""Networks, and the runtimes that run them."""

from .folders import set_library_defaults

set_library_defaults()
