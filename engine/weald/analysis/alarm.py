"""When failed windows become an alarm. One in a thousand fails by chance, and a month has many."""

from dataclasses import dataclass

# One window is enough from here: twice the least change that matters, and p under a millionth.
CLEAR_SEVERITY = 2.0


@dataclass(frozen=True)
class Alarm:
    """Raised by one clear window or two failed ones in a row, and ended by one that passes."""

    since: float | None = None  # when the present run of failed windows began
    raised: bool = False

    def after(self, severity: float, start: float = 0.0) -> "Alarm":
        if severity < 1:
            return Alarm()
        if self.since is None:
            return Alarm(start, severity >= CLEAR_SEVERITY)
        return Alarm(self.since, True)
