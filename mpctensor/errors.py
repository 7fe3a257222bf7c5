"""The errors that mpctensor raises besides NumPy's own."""


class RangeError(ArithmeticError):
    """A value left the range of its dtype."""


class DomainError(RangeError):
    """An integer or boolean result depends on an element that has no finite value."""


class PartyError(RuntimeError):
    """A party is down or refused the job."""

    def __init__(self, party: int, problem: str) -> None:
        super().__init__(party, problem)
        self.party = party
        self.problem = problem

    @property
    def is_absent(self) -> bool:
        """Whether the party gave no answer, rather than a refusal."""
        return "down or frozen" in self.problem

    def __str__(self) -> str:
        return f"party{self.party} {self.problem}"


class AccessError(PermissionError):
    """The caller may not do that."""
