"""Linear discriminant analysis, with leave-out predictions that need no refitting.

The model is scikit-learn's ``LinearDiscriminantAnalysis(solver="lsqr", shrinkage=g)``: class
frequencies as priors, and the covariance ``(1 - g) S + g tr(S) / p I``, where ``S`` is the pooled
covariance within classes. Everything works on the scans' principal coordinates, so the cost after
``Basis.of`` does not grow with the number of features once they outnumber the scans.
"""

from neurolocus.models.lda.basis import Basis
from neurolocus.models.lda.discriminant import Discriminant, choose_shrinkage
from neurolocus.models.lda.leave_out import LeaveGroupsOut, leave_cells_out

__all__ = ["Basis", "Discriminant", "LeaveGroupsOut", "choose_shrinkage", "leave_cells_out"]
