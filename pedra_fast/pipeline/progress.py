class Progress:
    """Hears how the work goes. This one does nothing with it."""

    def clips(self, done: int, total: int) -> None:
        pass

    def frames(self, done: int, total: int) -> None:
        """The analysed frames of the current video."""

    def note(self, message: str) -> None:
        """Why there will be a wait."""
