"""scikit-learn estimators whose samples are dynamical systems. They need `koopspace[learn]`."""

from koopspace._extras import needs_extra

with needs_extra("learn"):
    from koopspace.dictionaries import BarycentricEstimator, barycentric_coordinates
    from koopspace.learn._centroids import KMeans, NearestBarycenter
    from koopspace.learn._dictionary import DictionaryLearning
    from koopspace.learn._embedding import MDS, TSNE
    from koopspace.learn._kernel import DistanceKernel
    from koopspace.learn._medoids import KMedoids
    from koopspace.learn._neighbors import KNeighborsClassifier, KNeighborsRegressor
    from koopspace.learn._operators import OperatorTransformer
    from koopspace.learn._two_sample import TwoSampleResult, two_sample_test
    from koopspace.learn.classifier._classifier import SpectralClassifier
    from koopspace.learn.classifier._view import View

__all__ = [
    "MDS",
    "TSNE",
    "BarycentricEstimator",
    "DictionaryLearning",
    "DistanceKernel",
    "KMeans",
    "KMedoids",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "NearestBarycenter",
    "OperatorTransformer",
    "SpectralClassifier",
    "TwoSampleResult",
    "View",
    "barycentric_coordinates",
    "two_sample_test",
]
