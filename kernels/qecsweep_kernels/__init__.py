"""Circuit text to compiled programs, and programs to counts or records on a GPU or the CPU."""
