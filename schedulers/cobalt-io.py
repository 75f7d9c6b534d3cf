"""Cobalt's I/O-aware scheduling: jobs start only while the shared bandwidth has room."""

from noctule.policies import Scheduler, Wfp3, WithinBandwidth

scheduler = Scheduler(order=Wfp3(), admit=WithinBandwidth())
