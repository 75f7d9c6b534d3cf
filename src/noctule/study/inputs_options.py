"""What a run is given, as plain values."""

import os
import re
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from noctule.errors import unknown
from noctule.formats.files import Strict
from noctule.formats.tables import Conventions

Name = Annotated[str, BeforeValidator(lambda name: os.fspath(name) if isinstance(name, Path) else name)]
Share = Annotated[float, Field(ge=0, le=1)]
_WATTS_IN = {"": 1.0, "w": 1.0, "kw": 1e3, "mw": 1e6}


class Inputs(Strict):
    workload: Name | None = Field(
        None, description="A job log, or a name in the catalogue. Default: the synthetic one."
    )
    platform: Name | None = Field(
        None, description="A name, an XML or TOML file, or Taurus nodes: 512, or 64x16 hosts."
    )
    jobs: str | None = Field(None, description="A:B, a slice of the usable jobs.")
    seed: int = Field(0, ge=0, lt=2**63, description="Seeds every model and scheduler that draws at random.")

    columns: str | None = Field(
        None, description="A job table's columns: submit=NAME,size=NAME, or all in order."
    )
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="Settles dates such as 01/02/2024.")
    decimal: Literal[".", ","] | None = Field(None, description="Settles numbers such as 1,234.")
    timezone: str = Field("UTC", description="The zone of times written without one, such as Europe/Paris.")
    start: datetime | None = Field(
        None, description="The date of the log's first submission, in place of its own."
    )

    load_factor: float = Field(1.0, ge=1e-3, le=1e6, description="Jobs arrive this many times as fast.")
    scale_sizes: bool = Field(
        False, description="Scales sizes from the log's machine to the platform, rounding up."
    )
    unscaled_shares: tuple[Share, ...] = Field(
        (), description="Shares that ignore frequency, by user id modulo their count."
    )
    model_power: bool = Field(False, description="Draws watts for jobs that have none.")
    model_io: bool = Field(False, description="Draws I/O demand for jobs that have none.")
    images: int = Field(0, ge=0, le=10**6, description="Gives each job one of this many container images.")
    workflows: tuple[Name, ...] = Field((), description="WfFormat files to mix into the log.")
    workflow_count: int | None = Field(
        None, gt=0, description="Workflow runs to mix in. Default: one for each file."
    )

    failures: Name | None = Field(
        None, description="A table of outages, Batsim events, a model file, or lanl."
    )
    failure_system: int | None = Field(
        None, description="The system to take from a table that holds several."
    )
    failure_start: date | None = Field(None, description="The table's date at the log's first submission.")
    failure_rate: float = Field(1.0, ge=1e-6, le=1e6, description="Multiplies a failure model's rate.")
    node_mtbf_s: float | None = Field(
        None, gt=0, description="Told to schedulers. Default: that of the year before."
    )
    checkpoint_s: float = Field(300.0, gt=0, description="The time that a checkpoint takes.")
    restart_s: float = Field(300.0, ge=0, description="The time that a restart from a checkpoint takes.")
    restart_limit: int = Field(5, ge=0, lt=2**31, description="Restarts before a job is abandoned.")

    power_cap: float | Name | None = Field(
        None, description="Watts, such as 12000 or 12kW, or a table over time."
    )
    price: float | Name | None = Field(None, description="A table over time, a price per kWh, or two-rate.")
    carbon: float | Name | None = Field(None, description="A table over time, or grams of CO2 per kWh.")

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.date_order, self.decimal, self.timezone)

    @property
    def window(self) -> tuple[int | None, int | None]:
        first, end = (int(bound) if bound else None for bound in (self.jobs or ":").split(":"))
        return first, end

    @field_validator("jobs")
    @classmethod
    def _check_slice(cls, jobs: str | None) -> str | None:
        if jobs is not None and not re.fullmatch(r"(-?\d{1,12})?:(-?\d{1,12})?", jobs):
            raise ValueError(f"{jobs!r} is not a slice such as 0:2000")
        return jobs

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in available_timezones():
            raise ValueError(str(unknown("time zone", zone, available_timezones())).partition("; choose")[0])
        return zone

    @field_validator("platform", mode="before")
    @classmethod
    def _count_as_name(cls, platform: object) -> object:
        return str(platform) if isinstance(platform, int) else platform

    @field_validator("columns", mode="before")
    @classmethod
    def _join_columns(cls, columns: object) -> object:
        if isinstance(columns, dict):
            return ",".join(f"{role}={title}" for role, title in columns.items())
        return ",".join(map(str, columns)) if isinstance(columns, list | tuple) else columns

    @field_validator("unscaled_shares", mode="before")
    @classmethod
    def _split_shares(cls, shares: object) -> object:
        return shares.split(",") if isinstance(shares, str) else shares

    @field_validator("power_cap", "price", "carbon", mode="before")
    @classmethod
    def _text_as_number(cls, value: object, info: ValidationInfo) -> object:
        is_cap = info.field_name == "power_cap"
        number = (
            re.fullmatch(r"(-?[\d.]+(?:e\+?\d+)?) ?([km]?w)?", value.lower())
            if isinstance(value, str)
            else None
        )
        if number and (is_cap or not number[2]):
            value = float(number[1]) * _WATTS_IN[number[2] or ""]
        if (
            isinstance(value, int | float)
            and info.field_name != "price"
            and (value < 0 or (is_cap and value == 0))
        ):
            raise ValueError(f"{value:g} is not positive")
        return value
