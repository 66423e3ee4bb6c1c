import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import attrs
import numpy as np
import pydantic
import pytest
from hypothesis import given

import koopspace as ks
from koopspace import costs, estimators, features, kernels, metrics, spaces, storage
from koopspace.storage import (
    CostSpec,
    EstimatorSpec,
    FeatureMapSpec,
    MetricSpec,
    TransportMetricSpec,
    WeightingSpec,
)
from koopspace.testing import cost_expressions
from tests.storage.catalogue import assert_identical, configured, public_classes

EXAMPLES = [(spec, value) for spec, values in configured().items() for value in values]
WITHOUT_SPEC = {
    ks.FunctionCost: "holds an arbitrary function",
    ks.FunctionFeatures: "holds an arbitrary function",
    **dict.fromkeys([ks.Law, ks.Reads, ks.Symmetry], "is derived from a cost"),
    **dict.fromkeys([ks.Factors, ks.Vectors], "is saved as part of an operator"),
    **dict.fromkeys(
        [ks.Estimate, ks.FittedModel, ks.Move, ks.Neighbors, ks.NoiseFloor, ks.Transport],
        "is a result",
    ),
    ks.Unmatched: "is a result",
}


def through_json(spec, value):
    return spec.model_validate_json(spec.from_object(value).model_dump_json()).build()


@pytest.fixture(autouse=True)
def _forget_registrations():
    before = {spec._family: dict(spec._family.classes) for spec in configured()}
    yield
    for family, classes in before.items():
        family.classes.clear()
        family.classes.update(classes)


def test_every_public_class_has_a_spec_or_a_reason_to_have_none():
    covered = {type(value) for _, value in EXAMPLES}
    packages = costs, estimators, features, kernels, metrics, spaces
    assert (public_classes(*packages) & public_classes(ks)) - covered == set(WITHOUT_SPEC)
    assert {*configured(), storage.Spec} == public_classes(storage)


@pytest.mark.parametrize(("spec", "value"), EXAMPLES, ids=lambda x: type(x).__name__)
def test_json_and_back_gives_an_equal_object(spec, value):
    rebuilt = through_json(spec, value)
    assert rebuilt == value
    assert_identical(rebuilt, value)


@given(cost_expressions())
def test_every_cost_expression_survives_json(cost):
    assert through_json(CostSpec, cost) == cost


def test_what_a_document_leaves_out_takes_the_default():
    spec = MetricSpec.model_validate({"type": "SGOT", "p": 2})
    assert spec.build() == ks.SGOT(p=2)
    assert spec == MetricSpec.from_object(ks.SGOT(p=2))
    norm = {"type": "WeightedNorm", "costs": [{"type": "Chordal"}]}
    assert CostSpec.model_validate(norm).build() == ks.WeightedNorm([ks.Chordal()])


def test_specs_are_fields_of_other_models():
    class Study(pydantic.BaseModel):
        metric: MetricSpec
        fits: list[EstimatorSpec]

    study = Study(
        metric=MetricSpec.from_object(ks.SOT()), fits=[{"type": "ReducedRank", "rank": 2}]
    )
    assert Study.model_validate_json(study.model_dump_json()) == study
    assert {"Metric", "Estimator", "Cost", "Kernel"} <= Study.model_json_schema()["$defs"].keys()
    with pytest.raises(pydantic.ValidationError, match=r"fits\.0\.rank"):
        Study(metric={"type": "SOT"}, fits=[{"type": "ReducedRank", "rank": 0}])


def test_an_object_or_a_spec_may_stand_wherever_a_document_does():
    class Study(pydantic.BaseModel):
        metric: TransportMetricSpec
        fit: EstimatorSpec

    metric = ks.SGOT(p=2, grassmann=ks.Geodesic())
    fit = ks.ReducedRank(2, features=ks.Projection(np.eye(2)))
    study = Study(metric=metric, fit=fit)
    assert (study.metric.build(), study.fit.build()) == (metric, fit)
    assert Study.model_validate_json(study.model_dump_json()) == study
    features = {"type": "Projection", "matrix": np.eye(2)}
    for part in ks.Geodesic(), CostSpec.from_object(ks.Geodesic()):
        assert study == Study(
            metric={"type": "SGOT", "p": 2, "grassmann": part},
            fit={"type": "ReducedRank", "rank": 2, "features": features},
        )
    assert Study(metric=MetricSpec(metric), fit=fit) == study
    for wrong, message in [
        (ks.HilbertSchmidt(), r"TransportMetricSpec\.from_object"),
        ({"type": "HilbertSchmidt"}, "must be one of .*SGOT"),
        (ks.GOT(grassmann=ks.FunctionCost(min)), "holds code"),
    ]:
        with pytest.raises(pydantic.ValidationError, match=message):
            Study(metric=wrong, fit=fit)


def test_a_transport_metric_is_registered_once_for_both_of_its_specs():
    @MetricSpec.register
    @attrs.frozen(kw_only=True)
    class Shapes(ks.TransportMetric):
        @property
        def cost(self):
            return ks.Chordal()

    assert through_json(TransportMetricSpec, Shapes(p=2)) == Shapes(p=2)


@pytest.mark.parametrize("spec", configured())
def test_the_json_schema_lists_every_class_with_exactly_its_keys(spec):
    schema = spec.model_json_schema()
    definitions = schema["$defs"]
    assert set(re.findall(r'"#/\$defs/(\w+)"', json.dumps(schema))) == definitions.keys()
    choices = definitions[schema["$ref"].rpartition("/")[2]]["discriminator"]["mapping"]
    assert choices.keys() == {type(value).__name__ for value in configured()[spec]}
    for value in configured()[spec]:
        form = definitions[type(value).__name__]
        assert form["properties"].keys() == spec.from_object(value).root.keys()
        assert form["additionalProperties"] is False


def scaled(factor):
    term = f'{{"type": "Scaled", "cost": {{"type": "Chordal"}}, "factor": {factor}}}'
    return f'{{"type": "Wasserstein", "cost": {{"type": "Sum", "terms": [{term}]}}}}'


def projection(array):
    return f'{{"type": "Projection", "matrix": {array}}}'


@pytest.mark.parametrize(
    ("spec", "text", "path"),
    [
        *(
            (MetricSpec, scaled(bad), "cost.terms.0.factor")
            for bad in ["NaN", "Infinity", "1e999", '"1"', "true", "null", "-1"]
        ),
        (MetricSpec, scaled('1, "colour": 2'), "cost.terms.0.colour"),
        (MetricSpec, '{"type": "SGOT", "eta": 2}', "eta"),
        (MetricSpec, '{"type": "SGOT", "argument_eta": 0.2}', "argument_eta"),
        (MetricSpec, '{"type": "SGOT", "grassmann": {"type": "PerSample"}}', "grassmann.type"),
        (MetricSpec, '{"type": "SGOT", "grassmann": "chordal"}', "grassmann"),
        (MetricSpec, '{"type": "Wasserstein"}', "cost"),
        (MetricSpec, '{"type": "MartinDistance", "horizon": 2.0}', "horizon"),
        (MetricSpec, '{"type": ["SGOT"]}', "type"),
        (MetricSpec, "{}", "type"),
        (
            storage.ViewMetricSpec,
            '{"type": "ViewSum", "metric": {"type": "SOT", "p": 0}}',
            "metric.Metric.p",
        ),
        (CostSpec, '{"type": "Maximum", "costs": []}', "costs"),
        (FeatureMapSpec, projection('{"shape": [1000000000000], "data": [1]}'), "matrix"),
        (FeatureMapSpec, projection('{"shape": [1], "data": [1e999]}'), "matrix.data.0"),
        (FeatureMapSpec, projection(f'{{"shape": [1], "data": [{10**400}]}}'), "matrix"),
        (FeatureMapSpec, projection('{"dtype": "O", "shape": [1], "data": [1]}'), "matrix.dtype"),
        (FeatureMapSpec, projection('{"dtype": "int64", "shape": [1], "data": [0.5]}'), "matrix"),
        (
            storage.SpaceSpec,
            '{"type": "CoordinateSpace", "dim": 1, "summands": '
            '[{"type": "KernelSpace", "kernel": {"type": "LinearKernel"}}]}',
            "summands.0",
        ),
    ],
)
def test_a_bad_document_is_refused_with_the_path_to_the_field(spec, text, path):
    with pytest.raises(pydantic.ValidationError) as caught:
        spec.model_validate_json(text, strict=False)
    assert ".".join(map(str, caught.value.errors()[0]["loc"])).startswith(path)


def test_absurd_nesting_is_refused_in_both_directions():
    def nested(depth):
        return (
            '{"type": "Power", "exponent": 1, "cost": ' * depth
            + '{"type": "Chordal"}'
            + "}" * depth
        )

    deepest = CostSpec.model_validate_json(nested(63)).build()
    assert through_json(CostSpec, deepest) == deepest
    with pytest.raises(pydantic.ValidationError, match=r"(?s)cost\.cost.*more than 64 deep"):
        CostSpec.model_validate_json(nested(64))
    with pytest.raises(pydantic.ValidationError, match="recursion limit"):
        CostSpec.model_validate_json(nested(100_000))
    with pytest.raises(ks.StorageError, match="more than 64 deep"):
        CostSpec.from_object(deepest**1)
    loop = {"type": "Sum"}
    loop["terms"] = [loop]
    with pytest.raises(pydantic.ValidationError, match="more than 64 deep"):
        CostSpec.model_validate(loop)


def test_nothing_named_in_a_document_is_imported():
    for name in "this", "this.s", "koopspace.costs.Chordal", "FunctionCost":
        with pytest.raises(pydantic.ValidationError, match=r"CostSpec\.register"):
            CostSpec.model_validate({"type": name})
    assert "this" not in sys.modules


def test_a_spec_that_skipped_validation_builds_nothing_invalid():
    spec = MetricSpec.from_object(ks.SGOT())
    with pytest.raises(pydantic.ValidationError, match="eta"):
        spec.model_copy(update={"root": {**spec.root, "eta": True}}).build()


@pytest.mark.parametrize(
    ("spec", "value", "message"),
    [
        (MetricSpec, ks.GOT(grassmann=ks.FunctionCost(min)), "^grassmann: .*CostSpec.register"),
        (
            MetricSpec,
            ks.SGOT(weighting=lambda m: m.weights),
            "^weighting: .*WeightingSpec.register",
        ),
        (FeatureMapSpec, ks.Delay(1) >> ks.FunctionFeatures(np.sin), "FeatureMapSpec.register"),
        (EstimatorSpec, lambda x, dt: x, "holds code.*EstimatorSpec.register"),
        (CostSpec, ks.SGOT(), "not a GroundCost"),
    ],
)
def test_code_has_no_spec_and_the_error_points_to_registration(spec, value, message):
    with pytest.raises(ks.StorageError, match=message):
        spec.from_object(value)


@dataclass(frozen=True)
class Banded(ks.GroundCost):
    inner: ks.GroundCost
    band: tuple[float, float] = (0.0, 1.0)
    copy: Literal["low", "high"] | None = None

    def evaluate(self, pairs):
        return self.inner(pairs)


def test_a_registered_class_works_inside_and_around_built_in_ones():
    metric = ks.Wasserstein(2 * Banded(ks.Chordal() + Banded(ks.Geodesic()), (1, 2.5), "low"))
    with pytest.raises(ks.StorageError, match=r"^cost\.cost: .*Banded to CostSpec\.register"):
        MetricSpec.from_object(metric)
    assert CostSpec.register(Banded, name="lab.Banded") is Banded
    assert through_json(MetricSpec, metric) == metric
    choices = MetricSpec.model_json_schema()["$defs"]["Cost"]["discriminator"]["mapping"]
    assert "lab.Banded" in choices
    with pytest.raises(ks.StorageError, match=r"band\.1: Input should be a finite number"):
        CostSpec.from_object(Banded(ks.Chordal(), (0, np.nan)))


def test_callable_classes_register_as_estimators_and_weightings():
    @EstimatorSpec.register
    @attrs.frozen
    class Smoothed:
        _inner: ks.Estimator

        def __call__(self, trajectory, /, *, dt):
            return self._inner(trajectory, dt=dt)

    @WeightingSpec.register
    @attrs.frozen
    class Uniform:
        def __call__(self, measure):
            return np.ones(len(measure))

    fit, metric = Smoothed(Smoothed(ks.ReducedRank(2))), ks.SGOT(weighting=Uniform())
    assert through_json(EstimatorSpec, fit) == fit
    assert through_json(MetricSpec, metric) == metric


def cost_class(decorator, **fields):
    members = {"__annotations__": fields, "evaluate": lambda self, pairs: pairs.sine}
    return decorator(type("Mine", (ks.GroundCost,), members))


def test_a_name_passes_only_to_a_new_definition_of_its_class():
    CostSpec.register(cost_class(attrs.frozen))
    again = CostSpec.register(cost_class(attrs.frozen, scale=float))
    assert through_json(CostSpec, again(2.0)) == again(2.0)
    with pytest.raises(ks.InvalidValueError, match="already stands for koopspace"):
        CostSpec.register(again, name="Chordal")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (ks.Delay, "concrete GroundCost class"),
        (ks.Chordal(), "concrete GroundCost class"),
        (ks.FunctionCost, "FunctionCost.function has no spec"),
        (cost_class(lambda kind: kind), "frozen dataclass or attrs class"),
        (cost_class(attrs.frozen, f=Callable[[float], float]), "Mine.f has no spec"),
        (cost_class(attrs.frozen, values=tuple), "Mine.values has no spec"),
        (cost_class(attrs.frozen, type=str), 'must not be "type"'),
    ],
)
def test_a_class_that_has_no_form_is_refused_at_registration(kind, message):
    with pytest.raises(ks.InvalidTypeError, match=message):
        CostSpec.register(kind)


@pytest.mark.parametrize("decorator", [attrs.frozen(eq=False), dataclass(frozen=True)])
def test_an_object_that_would_not_come_back_equal_is_refused(decorator):
    kind = CostSpec.register(cost_class(decorator, weights=np.ndarray))
    with pytest.raises(ks.StorageError, match="must compare by value"):
        CostSpec.from_object(kind(np.ones(3)))
