"""The parts that schedulers are made of."""
