"""Cobalt's fault-aware allocation."""

from noctule.model.codes import Stage
from noctule.model.compiled import Hook
from noctule.model.state import State
from noctule.policies.framework.allocation import claim_awake_first
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.part import Role
from noctule.policies.place import Placer
from noctule.policies.predict.alarms import Alarms


@Hook
def _avoid(state: State, alarms: Alarms, job: int) -> int:
    if alarms.raised:
        for word in range(len(alarms.hosts)):
            alarms.calm[word] = ~alarms.hosts[word]
        claim_awake_first(state, job, alarms.calm)
    return 1


class AvoidAlarms(Placer):
    """Takes nodes under an alarm last. The part that raises alarms goes in the scheduler's `predict`."""

    partners = (Role.RAISES_ALARMS,)
    folds = True
    # A job may be too late on calm nodes that must boot, and a like one then be in time on awake ones.
    folds_beside_sleep = False

    def attach(self, binding: Binding) -> None:
        binding.on(Stage.PLACE, _avoid, binding.shared(Alarms))
