"""Small image files for tests, written by nibabel alone."""

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel import cifti2, gifti

SHAPE = (9, 11, 8)
AFFINE = np.array([[-3, 0, 0, 12], [0, 3, 0, -15], [0, 0, 3, -9], [0, 0, 0, 1.0]])
MESH = 30


def noise(*shape, seed=0):
    return (100 + np.random.default_rng(seed).normal(size=shape)).astype(np.float32)


def scans_table(*paths, **columns):
    subjects = [f"{number:02}" for number in range(1, len(paths) + 1)]
    return pd.DataFrame({"path": list(map(str, paths)), "subject": subjects} | columns)


def nifti(path, values, affine=AFFINE, tr=None, dtype=None):
    image = nib.Nifti1Image(values, affine, dtype=dtype or values.dtype)
    if tr:
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = tr
    image.to_filename(path)
    return path


def label_volume(values=(2, 5, 9)):
    """Slabs along y, with background round them."""
    labels = np.zeros(SHAPE, np.int16)
    for slab, value in enumerate(values):
        labels[1:-1, 1 + 3 * slab : 4 + 3 * slab, 1:-1] = value
    return labels


def func_gii(path, rows, names=None, structure=None):
    metas = [{"Name": name} for name in names] if names else [None] * len(rows)
    arrays = [gifti.GiftiDataArray(row, meta=meta) for row, meta in zip(rows, metas, strict=True)]
    meta = gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    gifti.GiftiImage(darrays=arrays, meta=meta).to_filename(path)
    return path


def label_gii(path, values, names):
    table = gifti.GiftiLabelTable()
    for key, name in names.items():
        table.labels.append(gifti.GiftiLabel(key))
        table.labels[-1].label = name
    array = gifti.GiftiDataArray(np.int32(values), "label")
    gifti.GiftiImage(darrays=[array], labeltable=table).to_filename(path)
    return path


def surf_gii(path, xyz):
    faces = np.int32([[0, 1, 2]])
    arrays = [
        gifti.GiftiDataArray(np.float32(xyz), "pointset"),
        gifti.GiftiDataArray(faces, "triangle"),
    ]
    gifti.GiftiImage(darrays=arrays).to_filename(path)
    return path


def annot(path, values, names):
    colours = np.c_[np.arange(1, len(names) + 1), np.zeros((len(names), 3), int)]
    nib.freesurfer.write_annot(path, np.asarray(values), colours, names)
    return path


def brain_models(vertices=range(MESH), voxels=None, mesh=MESH):
    axis = cifti2.BrainModelAxis
    models = axis.from_surface(list(vertices), mesh, "CortexLeft")
    models += axis.from_surface(list(vertices), mesh, "CortexRight")
    return models if voxels is None else models + axis.from_mask(voxels, "thalamus_left", AFFINE)


def cifti(path, values, rows, models):
    cifti2.Cifti2Image(np.float32(values), (rows, models)).to_filename(path)
    return path


def dtseries(path, values, models, tr=0.72):
    return cifti(path, values, cifti2.SeriesAxis(0, tr, len(values)), models)


def dscalar(path, values, names, models):
    return cifti(path, values, cifti2.ScalarAxis(names), models)


def dlabel(path, values, names, models):
    table = {key: (name, (0, 0, 0, 1)) for key, name in ({0: "???"} | names).items()}
    values = np.atleast_2d(values)
    rows = cifti2.LabelAxis([f"atlas {n}" for n in range(len(values))], [table] * len(values))
    return cifti(path, values, rows, models)
