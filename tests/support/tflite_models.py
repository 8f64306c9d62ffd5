"""Small .tflite models, written with the schema in LiteRT's wheel."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_TYPES = {name.lower(): code for name, code in vars(schema.TensorType).items() if name.isupper()}


def _made(kind, **fields):
    made = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


class Model:
    def __init__(self):
        self.root = _made(
            "Model", version=3, buffers=[_made("Buffer")], operatorCodes=[], subgraphs=[], signatureDefs=[]
        )

    def graph(self):
        return Graph(self.root)

    def save(self, path):
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), b"TFL3")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(builder.Output())
        return path


class Graph:
    """Its methods return the number of the tensor that they add."""

    def __init__(self, root):
        self.root, self.index = root, len(root.subgraphs)
        self.own = _made("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        root.subgraphs.append(self.own)

    def tensor(self, name, shape, dtype="float32", scale=None, zero=0):
        """A size of -1 is free."""
        tensor = _made("Tensor", name=name, shape=[abs(size) for size in shape], type=_TYPES[dtype], hasRank=True)
        tensor.shapeSignature = list(shape) if -1 in shape else None
        if scale is not None:
            scales = np.atleast_1d(scale).tolist()
            tensor.quantization = _made("QuantizationParameters", scale=scales, zeroPoint=[zero] * len(scales))
        self.own.tensors.append(tensor)
        return len(self.own.tensors) - 1

    def input(self, *about, **more):
        self.own.inputs.append(self.tensor(*about, **more))
        return self.own.inputs[-1]

    def constant(self, array, **more):
        array = np.asarray(array)
        number = self.tensor(f"constant{len(self.own.tensors)}", array.shape, array.dtype.name, **more)
        self.own.tensors[number].buffer = len(self.root.buffers)
        self.root.buffers.append(_made("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return number

    def apply(self, operator, inputs, result, options=None, **fields):
        """An operator that LiteRT does not have is a custom one. `options` names the table that has the `fields`."""
        code = getattr(schema.BuiltinOperator, operator, schema.BuiltinOperator.CUSTOM)
        custom = operator if code == schema.BuiltinOperator.CUSTOM else None
        codes = self.root.operatorCodes
        codes.append(_made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=custom))
        outputs = result if isinstance(result, list) else [result]
        node = _made("Operator", opcodeIndex=len(codes) - 1, inputs=list(inputs), outputs=outputs)
        if options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            node.builtinOptions = _made(options, **fields)
        self.own.operators.append(node)
        return result

    def shape(self, tensor):
        return self.own.tensors[tensor].shapeSignature or self.own.tensors[tensor].shape

    def linear(self, name, x, weights, scale=None, **result):
        weighted = [x, self.constant(weights, scale=scale), -1]
        y = self.tensor(name, [self.shape(x)[0], len(weights)], **result)
        return self.apply("FULLY_CONNECTED", weighted, y, "FullyConnectedOptions")

    def convolution(self, name, x, weights, bias=None):
        """With a ReLU. The weights are output channels, height, width and input channels."""
        bias = np.zeros(len(weights), np.float32) if bias is None else bias
        weighted = [x, self.constant(weights), self.constant(bias)]
        y = self.tensor(name, [*self.shape(x)[:3], len(weights)])
        relu = schema.ActivationFunctionType.RELU
        return self.apply("CONV_2D", weighted, y, "Conv2DOptions", strideW=1, strideH=1, fusedActivationFunction=relu)

    def running_sum(self, name, x):
        """XNNPACK does not take it."""
        return self.apply("CUMSUM", [x, self.constant(np.int32(1))], self.tensor(name, self.shape(x)), "CumsumOptions")

    def returns(self, *outputs):
        self.own.outputs = list(outputs)

    def sign(self, key, inputs, outputs):
        """Makes it a signature, with those tensors by their names there."""
        self.returns(*sorted(outputs.values()))
        sides = (
            [_made("TensorMap", name=name, tensorIndex=at) for name, at in own.items()] for own in (inputs, outputs)
        )
        both = dict(zip(("inputs", "outputs"), sides, strict=True))
        self.root.signatureDefs.append(_made("SignatureDef", signatureKey=key, subgraphIndex=self.index, **both))


def weights(width, seed=0):
    return (np.random.default_rng(seed).standard_normal((width, width)) / width**0.5).astype(np.float32)


def save(path, layers=1, rows=64, width=256, summed_after=None, seeds=None, extra=None):
    """Equal linear layers from `x` to `y`. One may have a running sum after it, and the first the operator `extra`."""
    model = Model()
    graph = model.graph()
    x = y = graph.input("serving_default_x:0", [rows, width])
    for at, seed in enumerate(seeds or range(layers)):
        y = graph.linear(f"net/layer{at}", y, weights(width, seed))
        y = graph.apply(extra, [y], graph.tensor("extra", graph.shape(y))) if extra and at == 0 else y
        y = graph.running_sum("net/sum", y) if at == summed_after else y
    graph.sign("serving_default", {"x": x}, {"y": y})
    return model.save(path)


def save_two_signatures(path):
    """`subtract` lists its inputs in another order than its graph, and than the alphabet."""
    model = Model()
    graph = model.graph()
    x = graph.input("double_x:0", [1, 2])
    graph.sign("double", {"x": x}, {"twice": graph.apply("ADD", [x, x], graph.tensor("add", [1, 2]), "AddOptions")})
    graph = model.graph()
    left, right = (graph.input(f"subtract_{name}:0", [-1, 2]) for name in ("left", "right"))
    less = graph.apply("SUB", [left, right], graph.tensor("sub", [-1, 2]), "SubOptions")
    both = graph.apply("ADD", [left, right], graph.tensor("add", [-1, 2]), "AddOptions")
    graph.sign("subtract", {"right": right, "left": left}, {"sum": both, "difference": less})
    return model.save(path)


def save_quantised(path, scale, zero, result_scale=None):
    """It doubles int8 numbers. With a `scale` of None it does that in floats."""
    model = Model()
    graph = model.graph()
    dtype = "int8" if scale else "float32"
    x = graph.input("x", [4, 32], dtype, scale, zero)
    y = graph.tensor("y", [4, 32], dtype, scale and (result_scale or 2 * scale), zero)
    graph.returns(graph.apply("ADD", [x, x], y, "AddOptions"))
    return model.save(path)


def save_loop(path):
    """A linear layer, two turns of another and a running sum, and a third."""
    model = Model()
    main, condition, body = model.graph(), model.graph(), model.graph()
    start = [main.constant(np.int32(0)), main.linear("before", main.input("x", [8, 16]), weights(16))]
    ends = [main.tensor("turns", [], "int32"), main.tensor("looped", [8, 16])]
    main.apply("WHILE", start, ends, "WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    main.returns(main.linear("after", ends[1], weights(16)))
    turn, _ = condition.input("turn", [], "int32"), condition.input("x", [8, 16])
    goes_on = condition.tensor("goes_on", [], "bool")
    condition.returns(condition.apply("LESS", [turn, condition.constant(np.int32(2))], goes_on))
    turn, x = body.input("turn", [], "int32"), body.input("x", [8, 16])
    following = body.apply("ADD", [turn, body.constant(np.int32(1))], body.tensor("next", [], "int32"), "AddOptions")
    body.returns(following, body.running_sum("sum", body.linear("inner", x, weights(16))))
    return model.save(path)
