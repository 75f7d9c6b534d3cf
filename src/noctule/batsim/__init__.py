"""Our schedulers on Batsim, and Batsim's schedulers without it."""
