"""Running a frozen backbone on the CPU without torch."""
