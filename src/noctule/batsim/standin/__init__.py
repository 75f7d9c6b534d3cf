"""`noctule-batsim`: a simulator with Batsim 4's command line, protocol and output files."""
