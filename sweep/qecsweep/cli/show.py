from qecsweep.cli.options import Folder


def command(folder: Folder) -> None:
    """Print the counts and rates of each point, also during a run."""
    from qecsweep.store.display import print_summary
    from qecsweep.store.summary import load_summary

    print_summary(load_summary(folder))
