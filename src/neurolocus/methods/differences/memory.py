"""Settings under which ``idm`` fits in memory."""

import math
from collections.abc import Sequence

from neurolocus.compute import Compute
from neurolocus.methods.alignment import memory
from neurolocus.methods.alignment.plan import Lights, Plan
from neurolocus.models.searchlights import Searchlights
from neurolocus.models.similarity.connectivity import is_small
from neurolocus.prepare.timeline import Part, volumes_in

# Per bootstrap draw, a block returns a sum for each link between matrices, and three may wait.
_BYTES_PER_DRAW = 1000
# A block of the bootstrap has two moments of each matrix, and one of relabellings 2,048 tests.
_BYTES_PER_KIND, _BYTES_PER_LABELLING = 2e6, 35e3


def fitted(
    compute: Compute,
    plan: Plan,
    areas: Searchlights,
    lights: Lights | None,
    trains: Sequence[Part],
    tests: Sequence[Part],
    *,
    kinds: int,
    draws: int,
    labellings: int,
) -> Compute:
    """The matrices stay throughout. The rest is the largest of the stages, which take turns."""
    study, people = plan.study, len(plan.study.subjects)
    one = 4.0 * len(areas) * math.comb(people, 2)
    held, series = 2 * kinds * one, memory.series_bytes(study, *tests)
    data, volumes = people * series, max(map(volumes_in, tests))
    # Connectivity has its products, three numbers per member, and in a small space the profiles.
    kernels = 12 * one + 12.0 * people * len(areas.members)
    kernels += 2 * data * is_small(len(study.space), volumes)
    stages = [data + kernels, (4 + 1.5 * kinds * bool(labellings)) * one]
    # A block of a local index has a patch of everyone's series, and the signatures' products.
    largest = float(people * areas.sizes.max())
    products = 4 * largest * (2 * volumes + min(largest, volumes + 3 * people))
    blocks = [memory.loading_bytes(study, *tests), data / 4 + products]
    blocks += [_BYTES_PER_DRAW * draws + _BYTES_PER_KIND * kinds * min(draws / 1000, 1)]
    blocks += [_BYTES_PER_LABELLING * labellings]
    if lights is not None:
        building, kept = memory.template_bytes(plan)
        fitting, per_block = memory.fitting_bytes(plan, lights, trains)
        shared = people * memory.transform_bytes(lights.final) * (len(trains) == 1)
        stages = [building, *(kept + shared + stage for stage in (*stages, data + fitting))]
        held += memory.pattern_bytes(lights)
        blocks.append(per_block)
    return compute.fitted(held=held + max(stages), per_block=max(blocks))
