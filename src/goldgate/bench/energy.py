"""The energy of each model call, by CodeCarbon, with no network."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import fsum
from typing import Literal

from msgspec import Struct

from goldgate.errors import InputError, import_extra

# CodeCarbon's ways of reading a processor's own counters. All others infer power from load or TDP.
_COUNTERS = {"intel_rapl", "intel_power_gadget", "windows_emi"}


class Energy(Struct):
    energy_wh: float = 0.0
    emissions_gco2: float = 0.0
    source: Literal["measured", "estimated"] = "estimated"


def total_energy(readings: Sequence[Energy]) -> Energy:
    measured = {each.source for each in readings} == {"measured"}
    return Energy(
        fsum(each.energy_wh for each in readings),
        fsum(each.emissions_gco2 for each in readings),
        "measured" if measured else "estimated",
    )


class EnergyMeter:
    """Meters the whole machine, since the model runs in another process. One call at a time."""

    def __init__(self, country: str | None = None) -> None:
        codecarbon = import_extra("codecarbon", "bench")
        logging.getLogger("codecarbon").setLevel(logging.CRITICAL)
        # Each outlet is closed by name, as a user's .codecarbon.config could open it.
        self._tracker = codecarbon.OfflineEmissionsTracker(
            country_iso_code=check_country(country),
            tracking_mode="machine",
            output_methods=[],
            output_dir=".",
            live_output_file=None,
            emissions_endpoint=None,
            electricitymaps_api_token="",
            use_national_grid_eso_api=False,
            allow_multiple_runs=True,
            log_level="critical",
        )

    @contextmanager
    def measure(self) -> Iterator[Energy]:
        """A reading that is filled in when the block ends."""
        reading = Energy()
        self._tracker.start_task()
        try:
            yield reading
        finally:
            used = self._tracker.stop_task()
            reading.energy_wh = float(used.energy_consumed) * 1000
            reading.emissions_gco2 = float(used.emissions) * 1000
            reading.source = "measured" if self._reads_counters() else "estimated"

    def _reads_counters(self) -> bool:
        # CodeCarbon has no public way to tell. Should these names change, it says `estimated`.
        return any(
            getattr(part, "_mode", None) in _COUNTERS or type(part).__name__ == "AppleSiliconChip"
            for part in getattr(self._tracker, "_hardware", ())
        )


def check_country(country: str | None) -> str | None:
    """The ISO code as CodeCarbon knows it. It would take the world average for a wrong one."""
    if country is None:
        return None
    known = import_extra("codecarbon.input", "bench").DataSource().get_global_energy_mix_data()
    if country.upper() not in known:
        fix = "give a three-letter ISO code, such as ESP or USA, or none for the world average"
        raise InputError(f"CodeCarbon has no grid data for the country `{country}`", fix)
    return country.upper()
