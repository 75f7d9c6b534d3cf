"""Cobalt's price-aware scheduling: a knapsack keeps power within a budget while the price is high."""

from noctule.policies import PeakKnapsack, PowerHistory, Scheduler, Wfp3

scheduler = Scheduler(predict=PowerHistory(coverage=0.5), order=Wfp3(), admit=PeakKnapsack(signal="price"))
