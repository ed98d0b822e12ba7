"""From shots and a decoder to counts, and to rates that direct sampling cannot reach."""
