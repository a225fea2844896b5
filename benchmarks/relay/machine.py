"""Describes the hardware and software that affect the figures."""

import os
import platform
import sqlite3
import tempfile
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path
from statistics import median
from time import perf_counter

import psutil


def _file_system(folder: Path) -> str:
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(each.mountpoint)]
    return str(max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype)


def refuse_memory_as_disk(parser: ArgumentParser) -> None:
    if _file_system(Path(tempfile.gettempdir())) == "tmpfs":
        parser.error(f"{tempfile.gettempdir()} is in memory, where durability is free. Set TMPDIR to a folder on disk.")


def _sync_seconds(folder: Path) -> float:
    waits = []
    with (folder / "synced").open("wb", buffering=0) as file:
        for _ in range(100):
            began = perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            waits.append(perf_counter() - began)
    return median(waits)


def describe(folder: Path) -> str:
    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model or platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f} at the start; "
        f"{_file_system(folder)}, {_sync_seconds(folder) * 1000:.2f} ms to append and sync 4 KiB; "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}, formrelay {version('formrelay')}, Celery {version('celery')}."
    )
