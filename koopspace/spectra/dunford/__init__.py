"""The Dunford decomposition: the distinct eigenvalues, projectors and Jordan parts of a matrix.

`_matrix` leads. It balances the matrix, takes one call of LAPACK if the eigenvalues are plainly
simple, and otherwise finds the clusters that rounding has split in a Schur form.
"""
