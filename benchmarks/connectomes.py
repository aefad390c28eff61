"""From 4D files to connectomes: time beside nilearn, and memory as the scans multiply."""

import os
import tempfile
from pathlib import Path

import joblib
import nibabel as nib
import numpy as np
from harness import CORES, compare, describe_machine, in_fresh_process, seconds
from isal import igzip

import neurolocus

SHAPE = (91, 109, 91)
AFFINE = np.array([[-2, 0, 0, 90], [0, 2, 0, -126], [0, 0, 2, -72], [0, 0, 0, 1.0]])
VOLUMES = 100
SCANS = 6
REGIONS = 200


def make_atlas(step=1):
    """Parcels in the outer part of an ellipsoid of a brain's size; the ellipsoid; the affine."""
    from scipy.spatial import KDTree

    affine = AFFINE @ np.diag([step, step, step, 1])
    voxels = np.moveaxis(np.indices(SHAPE)[:, ::step, ::step, ::step], 0, -1)
    xyz = nib.affines.apply_affine(AFFINE, voxels)
    depth = np.linalg.norm((xyz - [0, -17, 10]) / [72, 90, 68], axis=-1)
    cortex = (depth > 0.75) & (depth < 1)
    centres = np.random.default_rng(0).choice(xyz[cortex], REGIONS, replace=False)
    labels = np.zeros(depth.shape, np.int16)
    labels[cortex] = KDTree(centres).query(xyz[cortex])[1] + 1
    return labels, depth < 1, affine


def make_study(folder, suffix, count, *, step=1, masked=True):
    """``count`` links to one scan, and the atlas beside their folder."""
    labels, brain, affine = make_atlas(step)
    rng = np.random.default_rng(1)
    signals = rng.standard_normal((VOLUMES, REGIONS + 1), np.float32)
    header = nib.Nifti1Image(np.broadcast_to(np.float32(0), (*brain.shape, VOLUMES)), affine).header
    header.set_xyzt_units("mm", "sec")
    header["pixdim"][4] = 2
    (scans := folder / "scans").mkdir()
    with (igzip.open if suffix.endswith("gz") else open)(scan := folder / "scan", "wb") as file:
        header.write_to(file)
        for signal in signals:
            noise = 10 * rng.standard_normal(brain.shape, np.float32)
            outside = 0 if masked else np.abs(noise)
            file.write(np.where(brain, 1000 + noise + signal[labels], outside).tobytes("F"))
    for subject in range(count):
        os.link(scan, scans / f"sub-{subject:03}_task-rest_bold{suffix}")
    nib.Nifti1Image(labels, affine).to_filename(folder / "atlas.nii.gz")
    return scans, folder / "atlas.nii.gz"


def ours(scans, atlas):
    result = neurolocus.connectomes(scans, regions=atlas, denoise="none", jobs=CORES, quiet=True)
    return result.scans.values


def nilearns(scans, atlas):
    """One fitted masker, with as many threads as we have, and plain Pearson correlations."""
    from nilearn.connectome import ConnectivityMeasure
    from nilearn.maskers import NiftiLabelsMasker
    from sklearn.covariance import EmpiricalCovariance

    def extract(files):
        masker = NiftiLabelsMasker(atlas, standardize=None, reports=False).fit()
        return [masker.transform(file).astype(float) for file in files]

    shares = np.array_split(sorted(scans.iterdir()), CORES)
    parts = joblib.Parallel(CORES, prefer="threads")(map(joblib.delayed(extract), shares))
    measure = ConnectivityMeasure(EmpiricalCovariance(), kind="correlation")
    matrices = measure.fit_transform([series for part in parts for series in part])
    return matrices[:, np.tri(REGIONS, k=-1, dtype=bool)]


def timed(function, *study):
    """Seconds once imports and the disk cache are warm, and the answer."""
    answer = function(*study)
    return seconds(function, *study), answer


def main():
    describe_machine()
    print(f"{SCANS} scans of {SHAPE} x {VOLUMES} float32, {REGIONS} regions")
    cases = {
        "uncompressed": (".nii", True),
        "gzipped, zero outside the brain": (".nii.gz", True),
        "gzipped, noise outside the brain": (".nii.gz", False),
    }
    for name, (suffix, masked) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            study = make_study(Path(folder), suffix, SCANS, masked=masked)
            (mine, found), my_peak = in_fresh_process(timed, ours, *study)
            (theirs, expected), their_peak = in_fresh_process(timed, nilearns, *study)
        compare(name, mine, "nilearn", theirs, target=2)
        error = np.abs(np.tanh(found) - expected).max()
        print(
            f"  peak {my_peak:.2f} GB, nilearn {their_peak:.2f} GB; r differs by up to {error:.1g}"
        )
    for count in (20, 200):
        with tempfile.TemporaryDirectory() as folder:
            study = make_study(Path(folder), ".nii.gz", count, step=2)
            found, peak = in_fresh_process(ours, *study)
        print(f"{count} scans at 4 mm: peak {peak:.3f} GB, connectomes {found.nbytes / 1e9:.3f} GB")


if __name__ == "__main__":
    main()
