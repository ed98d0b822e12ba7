import sys

import pytest

from qecsweep.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, in an empty folder, and give its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.formatwarning", None)  # main() sets its own

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["qecsweep", *arguments])
        with pytest.raises(SystemExit) as caught:
            main()
        return caught.value.code, *capsys.readouterr()

    return run
