"""A clock that moves only when a test moves it."""

from formrelay.base.clock import Clock


class _Timer:
    def __init__(self, timers, moment, callback):
        self._timers, self.moment, self.callback = timers, moment, callback

    def cancel(self):
        self._timers.pop(self, None)


class ManualClock(Clock):
    def __init__(self):
        # Starts at the real time, so that receivers accept the timestamps of signatures.
        self._now = Clock().now() // 1000 * 1000
        self._timers = {}

    def now(self):
        return self._now

    def call_at(self, moment, callback):
        timer = _Timer(self._timers, moment, callback)
        self._timers[timer] = None
        return timer

    def set_back(self, milliseconds):
        """As when the system's time is corrected: timers still fire after the delay that they were set with."""
        self._now -= milliseconds
        for timer in self._timers:
            timer.moment -= milliseconds

    def advance(self, milliseconds):
        """Jumps, and then fires what has come due, earliest first."""
        self._now += milliseconds
        for timer in sorted((timer for timer in self._timers if timer.moment <= self._now), key=lambda t: t.moment):
            if timer in self._timers:
                timer.cancel()
                timer.callback()
