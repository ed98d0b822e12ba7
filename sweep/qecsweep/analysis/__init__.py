"""From a summary to conclusions: intervals, rates, fits, plots and sinter's CSV."""
