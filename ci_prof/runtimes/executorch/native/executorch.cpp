// The calls of a script, on one ExecuTorch program.

#include "executorch_workload.h"

#include <deque>
#include <set>

#include <dlfcn.h>
#include <unistd.h>

#include <executorch/devtools/etdump/etdump_flatcc.h>
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/core/exec_aten/util/scalar_type_util.h>
#include <executorch/runtime/platform/runtime.h>

#include "script.h"

// The SDK exports these two functions but not their header.
namespace executorch::extension::threadpool {
class ThreadPool {
 public:
  bool _unsafe_reset_threadpool(uint32_t threads);
};
ThreadPool* get_threadpool();
}  // namespace executorch::extension::threadpool

namespace ci_prof {

using executorch::extension::make_tensor_ptr;
using executorch::extension::Module;
using executorch::extension::TensorPtr;
using namespace executorch::runtime;

namespace {

void check(Error error, const char* action) {
  if (error != Error::Ok) fail(std::string(action) + " failed with " + executorch::runtime::to_string(error));
}

template <typename Result>
auto checked(Result result, const char* action) {
  check(result.error(), action);
  return std::move(*result);
}

TensorPtr tensor_like(const TensorInfo& info, std::vector<int32_t> sizes, std::vector<uint8_t> data) {
  return make_tensor_ptr(std::move(sizes), std::move(data), {info.dim_order().begin(), info.dim_order().end()}, {},
                         info.scalar_type());
}

void add_value(OutputFiles& files, const std::string& name, const EValue& value) {
  const auto add_scalar = [&](int type, auto number) { files.add_scalar(name, type, &number, sizeof number); };
  if (value.isTensor()) {
    const auto& tensor = value.toTensor();
    files.add_tensor(name, static_cast<int>(tensor.scalar_type()), {tensor.sizes().begin(), tensor.sizes().end()},
                     {tensor.dim_order().begin(), tensor.dim_order().end()}, tensor.const_data_ptr(), tensor.nbytes());
  } else if (value.isInt()) {
    add_scalar(OutputFiles::kInt64, value.toInt());
  } else if (value.isDouble()) {
    add_scalar(OutputFiles::kDouble, value.toDouble());
  } else if (value.isBool()) {
    add_scalar(OutputFiles::kBool, value.toBool());
  } else if (value.isString()) {
    files.add_strings(name, {}, {std::string(value.toString())});
  } else if (value.isNone()) {
    files.add_nothing(name);
  } else {
    files.add_unreadable(name);
  }
}

// Lets the trace hold the load and the kept inferences, without the cold and discarded ones between them.
class PausableTracer final : public executorch::etdump::ETDumpGen {
 public:
  bool paused = false;
  // Gets each operator's result, and each delegate call's arguments, named "INSTRUCTION OPERATOR".
  OutputFiles* layers = nullptr;

  Result<bool> log_evalue(const EValue& value, LoggedEValueType type) override {
    if (layers && type == LoggedEValueType::kIntermediateOutput && value.isTensor() && value.toTensor().const_data_ptr())
      add_value(*layers, std::to_string(current_debug_handle()) + " " + operator_, value);
    return true;
  }
  void create_event_block(const char* name) override {
    if (!paused) ETDumpGen::create_event_block(name);
  }
  EventTracerEntry start_profiling(const char* name, ChainID chain, DebugHandle handle) override {
    if (layers && name) operator_ = name;
    return paused ? EventTracerEntry{} : ETDumpGen::start_profiling(name, chain, handle);
  }
  void end_profiling(EventTracerEntry entry) override {
    if (!paused) ETDumpGen::end_profiling(entry);
  }
  EventTracerEntry start_profiling_delegate(const char* name, DelegateDebugIntId id) override {
    return paused ? EventTracerEntry{} : ETDumpGen::start_profiling_delegate(name, id);
  }
  void end_profiling_delegate(EventTracerEntry entry, const void* metadata, size_t size) override {
    if (!paused) ETDumpGen::end_profiling_delegate(entry, metadata, size);
  }
  void log_profiling_delegate(const char* name, DelegateDebugIntId id, et_timestamp_t start, et_timestamp_t end,
                              const void* metadata, size_t size) override {
    if (!paused) ETDumpGen::log_profiling_delegate(name, id, start, end, metadata, size);
  }

 private:
  std::string operator_;
};

class Loaded final : public Workload {
 public:
  // `own_tracer` is `tracer`, or null if that is the observer's.
  Loaded(const Options& options, std::unique_ptr<EventTracer> tracer, PausableTracer* own_tracer)
      : script_(options),
        module_(options.model, options.data_files, Module::LoadMode::File, std::move(tracer), nullptr, nullptr,
                script_.shared),
        tracer_(own_tracer) {
    for (const Script::Call& call : script_.calls) methods_.insert(call.method);
  }

  uint64_t load() override;
  void bind_inputs() override;
  void vary_inputs(uint64_t number) override;
  void prepare() override;
  uint64_t infer() override;
  void write_outputs(const std::string& prefix) override;
  void call(const std::string& method, const std::vector<std::string>& inputs, OutputFiles* files) override;
  void watch_layers(OutputFiles& files) override {
    tracer_->paused = true;
    tracer_->layers = &files;
    tracer_->set_event_tracer_debug_level(EventTracerDebugLogLevel::kIntermediateOutputs);
  }
  void pause_trace(bool paused) override {
    if (tracer_) tracer_->paused = paused;
  }
  uint64_t write_trace(const std::string& path) override {
    const auto trace = tracer_->get_etdump_data();
    write_file(path, trace.buf, trace.size);
    return 0;
  }

 private:
  std::vector<EValue> inputs_of(const Script::Call& call);
  EValue tensor_input(const std::string& method, size_t index, const std::string& spec);
  void bind_unplanned_outputs(const std::string& method);
  uint64_t make_next_call();
  void add_outputs(OutputFiles& files) const;

  const Script script_;
  std::set<std::string> methods_;
  Module module_;
  PausableTracer* tracer_;
  std::vector<std::vector<EValue>> inputs_;
  size_t next_ = 0;
  std::vector<EValue> outputs_;
  // What the values above point into.
  std::vector<TensorPtr> tensors_;
  size_t bound_tensors_ = 0;
  std::deque<std::string> strings_;
  std::deque<executorch::aten::ArrayRef<char>> string_views_;
};

uint64_t Loaded::load() {
  const uint64_t start = now_ns();
  check(module_.load(executorch::runtime::Program::Verification::Minimal), "loading the program");
  for (const std::string& method : methods_) check(module_.load_method(method), "loading the method");
  return now_ns() - start;
}

void Loaded::bind_inputs() {
  for (const Script::Call& call : script_.calls) inputs_.push_back(inputs_of(call));
  for (const std::string& method : methods_) bind_unplanned_outputs(method);
  bound_tensors_ = tensors_.size();
}

std::vector<EValue> Loaded::inputs_of(const Script::Call& call) {
  std::vector<EValue> inputs;
  for (const std::string& spec : call.inputs) {
    const size_t colon = spec.find(':');
    const std::string kind = spec.substr(0, colon), text = spec.substr(colon + 1);
    if (kind == "tensor") {
      inputs.push_back(tensor_input(call.method, inputs.size(), text));
    } else if (kind == "int") {
      inputs.emplace_back(static_cast<int64_t>(std::strtoll(text.c_str(), nullptr, 10)));
    } else if (kind == "double") {
      inputs.emplace_back(std::strtod(text.c_str(), nullptr));
    } else if (kind == "bool") {
      inputs.emplace_back(text == "1");
    } else if (kind == "string") {
      const std::string& kept = strings_.emplace_back(text);
      inputs.emplace_back(&string_views_.emplace_back(kept.data(), kept.size()));
    } else if (kind == "none") {
      inputs.emplace_back();
    } else {
      fail("unknown kind of input: " + spec);
    }
  }
  return inputs;
}

EValue Loaded::tensor_input(const std::string& method, size_t index, const std::string& spec) {
  const auto meta = checked(module_.method_meta(method), "reading the method's metadata");
  const TensorInfo info = checked(meta.input_tensor_meta(index), "reading an input's metadata");
  auto [sizes, data] = InputFile(spec);
  size_t bytes = elementSize(info.scalar_type());
  for (int64_t size : sizes) bytes *= size;
  if (data.size() != bytes)
    fail("input " + std::to_string(index) + " has " + std::to_string(data.size()) + " bytes and needs " +
         std::to_string(bytes));
  return EValue(*tensors_.emplace_back(tensor_like(info, {sizes.begin(), sizes.end()}, std::move(data))));
}

// A program exported with alloc_graph_output=False leaves the memory of its outputs to the caller.
void Loaded::bind_unplanned_outputs(const std::string& method) {
  const auto meta = checked(module_.method_meta(method), "reading the method's metadata");
  for (size_t index = 0; index < meta.num_outputs(); ++index) {
    if (checked(meta.output_tag(index), "reading an output's type") != executorch::runtime::Tag::Tensor) continue;
    const TensorInfo info = checked(meta.output_tensor_meta(index), "reading an output's metadata");
    if (info.is_memory_planned()) continue;
    const TensorPtr& tensor = tensors_.emplace_back(
        tensor_like(info, {info.sizes().begin(), info.sizes().end()}, std::vector<uint8_t>(info.nbytes())));
    check(module_.set_output(method, *tensor, index), "setting an output");
  }
}

void Loaded::vary_inputs(uint64_t number) {
  for (EValue& input : inputs_[next_ < inputs_.size() ? next_ : script_.first_step]) {
    if (!input.isTensor() || !isFloatingType(input.toTensor().scalar_type())) continue;
    const auto& tensor = input.toTensor();
    stamp(tensor.mutable_data_ptr(), tensor.nbytes(), tensor.element_size(), number);
  }
}

void Loaded::prepare() {
  const bool was_paused = tracer_ && tracer_->paused;
  pause_trace(true);
  if (next_ == script_.calls.size()) {
    next_ = 0;
    if (script_.reloads) {
      for (const std::string& method : methods_) module_.unload_method(method);
      load();
      for (const std::string& method : methods_) bind_unplanned_outputs(method);
    }
  }
  while (next_ < script_.first_step) make_next_call();
  pause_trace(was_paused);
}

uint64_t Loaded::infer() {
  prepare();
  return make_next_call();
}

uint64_t Loaded::make_next_call() {
  const std::string& method = script_.calls[next_].method;
  // The memory plan reuses an input's space, so each inference needs its inputs again.
  check(module_.set_inputs(method, inputs_[next_++]), "setting the inputs");
  const uint64_t start = now_ns();
  auto outputs = module_.execute(method);
  const uint64_t end = now_ns();
  outputs_ = checked(std::move(outputs), "the inference");
  return end > start ? end - start : 1;
}

void Loaded::call(const std::string& method, const std::vector<std::string>& inputs, OutputFiles* files) {
  tensors_.resize(bound_tensors_);
  check(module_.set_inputs(method, inputs_of({method, inputs})), "setting the inputs");
  outputs_ = checked(module_.execute(method), "the inference");
  if (files) add_outputs(*files);
}

void Loaded::add_outputs(OutputFiles& files) const {
  for (size_t index = 0; index < outputs_.size(); ++index) add_value(files, std::to_string(index), outputs_[index]);
}

void Loaded::write_outputs(const std::string& prefix) {
  OutputFiles files(prefix);
  for (;; make_next_call()) {
    add_outputs(files);
    files.end_call();
    if (next_ == script_.calls.size()) return;
  }
}

// Only the bundle of a model that needs Core ML has its library, which registers itself as it loads.
void load_core_ml([[maybe_unused]] const Options& options) {
#ifdef __APPLE__
  const std::string library = beside(options.program, "libexecutorch_backend_coreml.dylib");
  if (access(library.c_str(), R_OK) == 0 && !dlopen(library.c_str(), RTLD_NOW))
    fail(std::string("cannot load Core ML: ") + dlerror());
#endif
}

void start_runtime(const Options& options) {
  confirm_libraries(options.program);
  options.claim_processor();
  runtime_init();
  load_core_ml(options);
  if (!executorch::extension::threadpool::get_threadpool()->_unsafe_reset_threadpool(options.threads))
    fail("cannot start " + std::to_string(options.threads) + " threads");
  announce_start();
}

}  // namespace

std::unique_ptr<Workload> make_workload(const Options& options, std::unique_ptr<EventTracer> tracer) {
  start_runtime(options);
  return std::make_unique<Loaded>(options, std::move(tracer), nullptr);
}

std::unique_ptr<Workload> make_workload(const Options& options, bool traced) {
  start_runtime(options);
  PausableTracer* tracer = traced ? new PausableTracer : nullptr;
  return std::make_unique<Loaded>(options, std::unique_ptr<EventTracer>(tracer), tracer);
}

}  // namespace ci_prof
