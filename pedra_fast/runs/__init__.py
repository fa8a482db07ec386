"""Many clips: the run folder, which is a cache around the stages, and the executors."""
