"""With this folder on PYTHONPATH, every worker process has the stand-ins of `faults`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import faults

faults.plant(setattr)
