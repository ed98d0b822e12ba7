"""The workers, as plain processes or as Ray's actors."""
