"""Showing fs_LR 32k data on fsaverage5, for users who give no surfaces of their own.

That mesh is an icosahedron with each edge cut in 57, so a vertex's number says where on the sphere
it lies. A rotation then takes it close to its place on fsaverage's sphere: good enough for a
picture, and never used for a number.
"""

import numpy as np

FSLR, FSAVERAGE5 = 32492, 10242
_CUTS = 57
_A, _B = 0.85065, 0.52573
_CORNERS = np.array(
    [
        *[(_A, 0, _B), (0, -_B, _A), (-_A, 0, _B), (0, _B, _A), (_B, -_A, 0), (-_B, -_A, 0)],
        *[(-_B, _A, 0), (_B, _A, 0), (_A, 0, -_B), (0, -_B, -_A), (-_A, 0, -_B), (0, _B, -_A)],
    ]
)
# After the corners, the vertices fill these edges and faces in turn. A hex digit is a corner.
_PIECES = (
    "07 08 78 078 03 37 037 01 13 013 12 23 123 15 25 152 59 5a 9a 59a ab 6a 6b ab6 14 04 410 "
    "45 451 49 495 2a 5a2 26 a62 67 7b 6b7 9b 8b 89 b98 48 948 840 b87 36 673 632 ba9"
)
# Rotation vectors that best overlay the two templates. Half of the vertices land within 3.3 mm.
_TO_FSAVERAGE = {"L": (-0.0155, 0.5956, -0.4551), "R": (0.0677, -0.3850, 0.2563)}


def sphere(hemi: str) -> np.ndarray:
    """(vertex, 3) on the unit sphere."""
    steps = range(1, _CUTS)
    weights = {
        2: np.array([(_CUTS - i, i) for i in steps]),
        3: np.array([(_CUTS - i - j, i, j) for j in steps for i in range(1, _CUTS - j)]),
    }
    pieces = [weights[len(p)] @ _CORNERS[[int(digit, 16) for digit in p]] for p in _PIECES.split()]
    xyz = np.vstack([_CORNERS, *pieces]) * [1 if hemi == "L" else -1, 1, 1]
    return xyz / np.linalg.norm(xyz, axis=1, keepdims=True)


def on_fsaverage_sphere(hemi: str) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(_TO_FSAVERAGE[hemi]).apply(sphere(hemi))
