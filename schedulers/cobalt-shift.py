"""Cobalt's power-aware order: frugal jobs first while the price is high, and hungry ones while it is low."""

from noctule.policies import PowerHistory, PowerOffPeak, Scheduler, Wfp3

scheduler = Scheduler(predict=PowerHistory(coverage=0.5), order=(Wfp3(), PowerOffPeak(signal="price")))
