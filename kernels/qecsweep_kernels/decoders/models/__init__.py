"""The error model that a decoder is given, in the form that it wants."""
