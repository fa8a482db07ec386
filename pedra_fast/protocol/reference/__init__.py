"""The reference: statistics of real crowds, by clip length and density. See docs/reference.md.

In this folder, this command rebuilds the bundled file, and a test holds the file to its result:

    pedra reference reference_sets.csv --root $PEDRA_DATA --name "public crowds" \\
        --out reference.json

Of the public data that the tests use, it leaves out the Social GAN and TrajNet files, which repeat
ETH and UCY; MOT17-02, which has no positions in metres; and the Brest tracks, which are vehicles.
"""

from .ranges import Reference, load_reference

__all__ = ["Reference", "load_reference"]
