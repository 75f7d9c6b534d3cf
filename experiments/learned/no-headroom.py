"""harmonic, with its own weights, but never holding a job back to leave hosts free."""

from dataclasses import replace

from noctule.policies.loading import load_scheduler

scheduler = replace(load_scheduler("harmonic"), admit=())
