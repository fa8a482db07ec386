"""From a scenario to what a generator is given (appendix B of the paper)."""
