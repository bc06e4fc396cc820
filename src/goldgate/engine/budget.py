"""The limits on an experiment's calls and cost."""

from dataclasses import dataclass

from goldgate.records import Trial, total_usage


@dataclass
class Budget:
    """This is what an experiment may spend over all of its plans, and what it has spent."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost_usd: float | None = 0.0
    """This becomes None once any price is unknown."""
    calls_aside: int = 0
    """This many of the calls were no trials, such as the tests that ran before a retried one."""

    def spend(self, calls: int) -> str | None:
        """Count these calls, or say why they may not be made."""
        if self.max_calls is not None and self.calls + calls > self.max_calls:
            return f"stopped at --max-calls {self.max_calls}"
        if self.cost_usd is None:
            return "--max-cost cannot be kept, as a price is unknown; set it under `prices`"
        if self.max_cost is not None and self.cost_usd >= self.max_cost:
            return f"stopped at --max-cost {self.max_cost:g}, after ${self.cost_usd:.4g}"
        self.calls += calls
        return None

    def spend_aside(self, calls: int) -> str | None:
        """Do as `spend` does, for calls that are no trials."""
        stop = self.spend(calls)
        if stop is None:
            self.calls_aside += calls
        return stop

    def pay(self, trial: Trial) -> None:
        """Add what a trial's agent, checks and simulated user cost."""
        checks = [result.usage for result in trial.checks]
        usage = total_usage([trial.usage, trial.grading_usage, trial.simulator_usage, *checks])
        if usage is None or self.cost_usd is None:
            return
        if usage.cost_usd is None:
            self.cost_usd = None
        else:
            self.cost_usd += usage.cost_usd
