"""Cobalt's fault-aware allocation, on a simulated predictor with misses and false alarms."""

from noctule.policies import AvoidAlarms, Scheduler, SimulatedAlarms, Wfp3

scheduler = Scheduler(
    predict=SimulatedAlarms(sensitivity=0.7, specificity=0.9), order=Wfp3(), place=AvoidAlarms()
)
