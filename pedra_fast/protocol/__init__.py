"""The PEDRA protocol: suites, real crowds, and the comparison of models."""
