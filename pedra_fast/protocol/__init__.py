"""The PEDRA protocol: prompt suites, the reference of real crowds, the reward and comparisons."""
