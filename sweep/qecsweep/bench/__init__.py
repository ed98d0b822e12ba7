"""Our sampling rate beside that of each installed peer."""
