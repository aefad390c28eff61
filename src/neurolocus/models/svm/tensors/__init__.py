"""The SVM on PyTorch tensors: all folds, components and labellings of a block at once.

Only the loop is here. The regression, the update, the stopping rule and the exact method are
those of the CPU. Importing this package imports PyTorch.
"""

from neurolocus.models.svm.tensors.solver import decide_together

__all__ = ["decide_together"]
