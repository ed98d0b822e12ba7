"""The kinds of picture, each drawn on axes that it is given."""
