"""Writes a stack of matrices as an ONNX graph, with every fixed linear step folded in."""

from collections.abc import Sequence

import msgspec
import numpy as np
import onnx
from onnx import helper, numpy_helper

from specsense_blocks.arrays import Array, Floats
from specsense_blocks.detectors.card import METADATA_KEY
from specsense_training.layers import Affine

_OPERATORS = {"sigmoid": "Sigmoid", "relu": "Relu"}
_NEGLIGIBLE = 2e-3  # of the filter's largest singular value; the stopband lies just below


def filter_basis(low_pass: Floats) -> Floats:
    """The few directions that a filter lets through. Projecting on them first saves most of a layer."""
    directions, gains, _ = np.linalg.svd(low_pass, full_matrices=False)
    basis: Floats = directions[:, gains > _NEGLIGIBLE * gains[0]]
    return basis


def to_onnx(stacks: Sequence[list[Affine]], front: Floats | None, basis: Floats | None) -> onnx.ModelProto:
    """A graph from `features` to `scores`, with the columns of each stack in turn."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def node(operator: str, source: str, *operands: Array) -> str:
        names = [f"constant{len(constants) + index}" for index in range(len(operands))]
        constants.extend(map(numpy_helper.from_array, operands, names))
        nodes.append(helper.make_node(operator, [source, *names], [f"value{len(nodes)}"]))
        name: str = nodes[-1].output[0]
        return name

    width, start = len(stacks[0][0].weights if front is None else front), "features"
    if basis is not None and front is not None:
        # I and Q share the basis, so they pass through it as two rows.
        rows = node("MatMul", node("Reshape", start, np.array([-1, len(basis)])), basis)
        start = node("Reshape", rows, np.array([-1, 2 * basis.shape[1]]))
        front = np.kron(np.eye(2), basis.T) @ front
    ends = []
    for stack in stacks:
        value = start
        for depth, (weights, bias, activation) in enumerate(stack):
            folded = front @ weights if depth == 0 and front is not None else weights
            value = node("Gemm", value, folded.astype(np.float32), bias.astype(np.float32))
            if activation in _OPERATORS:
                value = node(_OPERATORS[activation], value)
        ends.append(value)
    nodes.append(helper.make_node("Concat", ends, ["scores"], axis=1))
    features, scores = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", size])
        for name, size in (("features", width), ("scores", sum(len(stack[-1].bias) for stack in stacks)))
    )
    graph = helper.make_graph(nodes, "specsense", [features], [scores], constants)
    return helper.make_model(
        graph, producer_name="specsense", ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
    )


def with_card(model: onnx.ModelProto, card: msgspec.Struct, key: str = METADATA_KEY) -> bytes:
    helper.set_model_props(model, {key: msgspec.json.encode(card).decode()})
    return bytes(model.SerializeToString())
