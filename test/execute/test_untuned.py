"""The benchmark of default configs, as far as it runs without a GPU."""

import subprocess
import sys

import pytest

import untuned
from report import Report


def test_shapes_follow_the_seed():
    first, again, other = (untuned.draw_workloads(seed, 30, "i8") for seed in (0, 0, 1))
    assert first == again
    assert len(set(first + other)) == 60
    assert all(workload.has_peer for workload in first)


def test_the_default_is_judged_against_its_own_configs(capsys):
    report = Report("A card", "sm_90a")
    report.microseconds = {
        "cuBLAS": {"good": 1, "bad": 1},
        "vortex": {"good": 10, "bad": 12},
        "vortex <a>": {"good": 11, "bad": 10, "failed": 3},
        "vortex <b>": {"bad": 8},
    }
    assert list(untuned.rank(report).items()) == [
        ("bad", (1.5, "vortex <b>")),
        ("good", (1.0, "vortex")),
    ]
    untuned.print_report(report)
    assert "1.225 (1.500); at most 1.05 on 1 of 2 shapes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target=sm_90a", "Compiled 6 configs of 2 shapes"),
        ("--target=sm_7", "error: unknown target 'sm_7'"),
        ("--target=sm_80 --shapes=0", "--shapes must be at least 1, but is 0"),
    ],
)
def test_the_command(options, message):
    command = [sys.executable, untuned.__file__, "--compile-only", "--shapes=2", "--proposals=2"]
    done = subprocess.run(command + options.split(), capture_output=True, text=True)
    assert message in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert (done.returncode == 0) == message.startswith("Compiled")
