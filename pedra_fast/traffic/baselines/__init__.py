"""Models that need no key and no weights. They are baselines, and are named so."""
