"""Cobalt's adaptive metric-aware scheduling: a tuned balance factor and window."""

from noctule.policies import Balanced, Scheduler, Window

scheduler = Scheduler(order=(Balanced(), Window()))
