"""Every refusal that Weald makes. Messages name the cause and never quote a row's values."""


class WealdError(Exception):
    """A refusal whose message is meant for the user."""


class InputError(WealdError, ValueError):
    """The rows or arguments of a call are wrong."""


class RowError(InputError):
    """One cell is wrong. `row` counts from 0."""

    def __init__(self, row: int, feature: str, problem: str) -> None:
        super().__init__(row, feature, problem)
        self.row, self.feature, self.problem = row, feature, problem

    def __str__(self) -> str:
        return f"row {self.row}, feature {self.feature!r}: {self.problem}"


class NotApplicableError(WealdError):
    """The method is not defined for this model, or needs data that it was published without."""


class LimitError(WealdError):
    """The call is past a stated limit of size or cost."""


class DeadlineError(WealdError):
    """The caller's deadline passed, so the work was abandoned."""


class NotFoundError(WealdError, LookupError):
    """The registry has no such model or version."""


class ConversionError(WealdError, ValueError):
    """Weald cannot give the training library's answers for this model."""


class InvalidModelError(WealdError, ValueError):
    """A model, or its file, is damaged or inconsistent."""
