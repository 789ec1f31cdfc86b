"""Serve a small ONNX text model: score batches of search queries for a quarter of a minute."""

import random
import time

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

onnxruntime.disable_telemetry_events()
random.seed(0)
known = [f"catalogue item number {i}" for i in range(200)]
nodes = [
    helper.make_node(
        "LabelEncoder",
        ["query"],
        ["weight"],
        domain="ai.onnx.ml",
        keys_strings=known,
        values_floats=[random.random() for _ in known],
        default_float=0.0,
    ),
    helper.make_node("Sigmoid", ["weight"], ["score"]),
]
graph = helper.make_graph(
    nodes,
    "ranker",
    [helper.make_tensor_value_info("query", TensorProto.STRING, [None])],
    [helper.make_tensor_value_info("score", TensorProto.FLOAT, [None])],
)
model = helper.make_model(
    graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def receive():
    time.sleep(0.004)
    return [f"Catalogue Item Number {random.randrange(400)}" for _ in range(64)]


def handle(queries):
    cleaned = [query.strip().lower() for query in queries]
    (scores,) = session.run(None, {"query": cleaned})
    return float(np.max(scores))


for request in range(1, 3201):
    best = handle(receive())
    if request % 100 == 0:
        print("request", request, f"best {best:.3f}")
