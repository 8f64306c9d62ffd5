"""Reading and changing the graph of an exported program, while its signature and its nodes' origins stay right."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, TensorArgument
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten
Size = Any  # An int, or under dynamic shapes a symbol.
_ORIGIN = ("stack_trace", "nn_module_stack", "source_fn_stack", "torch_fn", "custom")
RESHAPES = (
    aten.view.default,
    aten._unsafe_view.default,
    aten.reshape.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
)
_VIEWS = (aten.view.default, aten._unsafe_view.default)
_STORED = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def shape(node: Node) -> list[Size]:
    return list(node.meta["val"].shape)


def dtype(node: Node) -> torch.dtype:
    found: torch.dtype = node.meta["val"].dtype
    return found


def same_sizes(first: Sequence[Size], second: Sequence[Size]) -> bool:
    """For every value that dynamic sizes may take. Comparing symbols with == would pin them to the example's."""
    return len(first) == len(second) and all(statically_known_true(a == b) for a, b in zip(first, second, strict=True))


def is_static(sizes: Sequence[Size]) -> bool:
    return all(isinstance(size, int) for size in sizes)


def can_reshape_to(sizes: Sequence[Size]) -> bool:
    """Whether a single -1 can stand for what is dynamic."""
    fixed = [size for size in sizes if isinstance(size, int)]
    return len(sizes) - len(fixed) <= 1 and 0 not in fixed


def is_call(node: object, *operators: Any) -> bool:
    return isinstance(node, Node) and node.op == "call_function" and node.target in operators


def arguments(node: Any) -> dict[str, Any]:
    """By their names in the operator's schema, with its defaults."""
    schema = node.target._schema.arguments
    given = dict(zip((each.name for each in schema), node.args, strict=False)) | dict(node.kwargs)
    return {each.name: given.get(each.name, each.default_value) for each in schema}


def source(node: Node) -> Node:
    """The tensor that an operator of one tensor works on."""
    return node.all_input_nodes[0]


def ancestors(node: Node) -> list[Node]:
    """With the node itself, in the order of the graph."""
    found, waiting = {node}, [node]
    while waiting:
        further = set(waiting.pop().all_input_nodes) - found
        found |= further
        waiting += further
    return sorted(found)


class Editor:
    """Works on a copy in which nothing is changed in place, so that equal values can stand in for each other."""

    def __init__(self, program: ExportedProgram) -> None:
        self._program: ExportedProgram = program.run_decompositions({})
        self._program._state_dict = dict(self._program.state_dict)
        self._program._constants = dict(self._program.constants)
        self._graph: torch.fx.Graph = self._program.graph
        self._signature = self._program.graph_signature
        # Lowering drops these too. Here they would keep alive what nothing else uses.
        for node in self._graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
            self._graph.erase_node(node)
        self._fake_mode = detect_fake_mode([node.meta.get("val") for node in self._graph.nodes])
        changing = {spec.target for spec in self._signature.output_specs}
        tensors = self._program.state_dict | self._program.constants
        self._stored: dict[str, torch.Tensor] = {
            spec.arg.name: tensors[spec.target]
            for spec in self._signature.input_specs
            if spec.kind in _STORED and spec.target not in changing
        }
        self._unused_before = {node.name for node in self._inputs() if not node.users}
        self._reads_strides = any("as_strided" in str(node.target) for node in self._graph.nodes)
        self._is_constant: dict[Node, bool] = {}
        # In order, so that asking about a late node never recurses through the whole model.
        for node in self._graph.nodes:
            self.is_constant(node)
        self._made: dict[str, Node] = {}
        self._origin: Node = self._graph.output_node()

    def _inputs(self) -> list[Node]:
        return [node for node in self._graph.nodes if node.op == "placeholder"]

    def replace_each(self, replacement: Callable[["Editor", Node], Node | None]) -> int:
        """Offers each call in turn, and counts those for which `replacement` returned a node."""
        count, self._made = 0, {}
        for node in list(self._graph.nodes):
            if node.op != "call_function" or not node.users:
                continue
            with self._graph.inserting_before(node), self.coming_from(node):
                new = replacement(self, node)
                if new is not None and new is not node:
                    count += self._replace(node, new)
        self._graph.eliminate_dead_code()
        return count

    @contextlib.contextmanager
    def coming_from(self, origin: Node) -> Iterator[None]:
        """New nodes get the module and the source line of `origin`."""
        before, self._origin = self._origin, origin
        yield
        self._origin = before

    def _replace(self, old: Node, new: Node) -> bool:
        if self._reads_strides and not same_sizes(old.meta["val"].stride(), new.meta["val"].stride()):
            return False
        output = self._graph.output_node()
        if output in old.users and (new.op == "placeholder" or output in new.users):
            # Each output needs memory of its own.
            if is_call(old, aten.clone.default) and source(old) is new:
                return False
            new = self._call(aten.clone.default, (new,), {})
        with self._program.graph_module._set_replace_hook(self._signature.get_replace_hook()):
            old.replace_all_uses_with(new)
        self._graph.erase_node(old)
        return True

    def call(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        """A node that comes from the same source line as the one being replaced. Equal calls share one node."""
        key = repr((target, args, kwargs))
        if key not in self._made or self._made[key]._erased:
            self._made[key] = self._call(target, args, kwargs)
        return self._made[key]

    def _call(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node:
        node = self._graph.call_function(target, args, kwargs)
        node.meta = {key: self._origin.meta[key] for key in _ORIGIN if key in self._origin.meta}
        fake_args, fake_kwargs = map_arg((args, kwargs), lambda each: each.meta["val"])
        assert self._fake_mode
        with self._fake_mode, torch.no_grad():
            node.meta["val"] = target(*fake_args, **fake_kwargs)
        return node

    def reshape(self, tensor: Node, sizes: Sequence[Size]) -> Node:
        """At most one size may be dynamic. It is written as -1, since XNNPACK takes no other."""
        if same_sizes(shape(tensor), sizes):
            return tensor
        return self.call(aten.reshape.default, tensor, [size if isinstance(size, int) else -1 for size in sizes])

    def size(self, tensor: Node, axis: int) -> int | Node:
        size = shape(tensor)[axis]
        return size if isinstance(size, int) else self.call(aten.sym_size.int, tensor, axis % len(shape(tensor)))

    def constant(self, value: torch.Tensor) -> Node:
        inputs = self._inputs()
        specs = self._signature.input_specs
        at = next((at for at, spec in enumerate(specs) if spec.kind == InputKind.USER_INPUT), len(specs))
        with self._graph.inserting_after(inputs[at - 1]) if at else self._graph.inserting_before(None):
            node = self._graph.placeholder(f"c_rewritten_{len(specs)}")
        node.target = node.name
        value = value.detach().clone(memory_format=torch.contiguous_format)
        assert self._fake_mode
        node.meta["val"] = self._fake_mode.from_tensor(value, static_shapes=True)
        specs.insert(at, InputSpec(InputKind.CONSTANT_TENSOR, TensorArgument(node.name), node.name[2:]))
        self._program.constants[node.name[2:]] = self._stored[node.name] = value
        return node

    def is_constant(self, node: Node) -> bool:
        """Whether weights alone decide it. A dequantised weight does not count, or it would be stored as floats."""
        if node.op == "placeholder":
            return node.name in self._stored
        if node not in self._is_constant:
            self._is_constant[node] = self._follows_from_constants(node)
        return self._is_constant[node]

    def _follows_from_constants(self, node: Node) -> bool:
        target: Any = node.target
        is_pure = target is operator.getitem or (
            getattr(target, "namespace", "") == "aten"
            and torch.Tag.nondeterministic_seeded not in target.tags
            and "empty" not in target.__name__
        )
        return is_pure and all(map(self.is_constant, node.all_input_nodes))

    def value(self, node: Node) -> Any:
        """Of a node that `is_constant`."""
        values: dict[Node, Any] = {}
        for each in ancestors(node):
            if each.op == "placeholder":
                values[each] = self._stored[each.name].detach()
            else:
                target: Any = each.target
                args, kwargs = map_arg((each.args, each.kwargs), values.__getitem__)
                target = aten.reshape.default if target in _VIEWS else target
                values[each] = target(*args, **kwargs)
        return values[node]

    def is_all(self, operand: object, number: float) -> bool:
        """Whether it is that number, or a constant that holds no other."""
        if isinstance(operand, Node):
            return self.is_constant(operand) and bool(torch.as_tensor(self.value(operand) == number).all())
        return operand == number

    def finish(self) -> ExportedProgram:
        """Drops the weights that the rewrites left without a use."""
        # A new node may lie otherwise in memory than the old one. A view would then fail, where a reshape copies.
        for node in self._graph.nodes:
            if is_call(node, *_VIEWS):
                node.target = aten.reshape.default
        specs = self._signature.input_specs
        for node, spec in list(zip(self._inputs(), specs, strict=True)):
            if node.name in self._stored and not node.users and node.name not in self._unused_before:
                self._graph.erase_node(node)
                specs.remove(spec)
                self._program.state_dict.pop(str(spec.target), None)
                self._program.constants.pop(str(spec.target), None)
        self._program.graph_module.recompile()
        self._program.validate()  # type: ignore[no-untyped-call]
        return self._program
