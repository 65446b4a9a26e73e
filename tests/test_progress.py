"""Conditions under which the progress bar is displayed."""

import sys

import pytest
from support import load_table

from ridgeformula import progress, ridge


def test_progress_bar_depends_on_option_terminal_and_delay(capsys, monkeypatch):
    path = ridge("count ~ x1", load_table("tall"), family="poisson")

    def is_bar_displayed(**options):
        path.cv(**options)
        return "Cross-validating" in capsys.readouterr().err

    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert is_bar_displayed(progress=True)
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0)
    assert not is_bar_displayed()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert is_bar_displayed() and not is_bar_displayed(progress=False)
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 1e6)
    assert not is_bar_displayed()


@pytest.mark.parametrize("progress_option", [None, False, True])
def test_stderr_without_isatty_is_supported(monkeypatch, progress_option):
    class LoggingStream:
        output = ""

        def write(self, text):
            self.output += text

        def flush(self):
            pass

    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys, "stderr", stream := LoggingStream())
    ridge("count ~ x1", load_table("tall"), family="poisson").cv(progress=progress_option)
    assert bool(stream.output) == bool(progress_option)
