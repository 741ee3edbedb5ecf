from typing import final

@final
class Loan:
    """The spans that `placing.lend` found in one read's memory."""

    @property
    def size(self) -> int:
        """Of those spans."""

    def withdraw(self) -> None:
        """No plan finds them from now on. One that has borrowed them keeps the memory."""
