"""One model fitted both ways: its maximum with a verdict, its posterior, and the intervals of each."""
