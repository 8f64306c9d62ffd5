#include "workload.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <unistd.h>

#include <executorch/runtime/core/exec_aten/util/scalar_type_util.h>

namespace ci_prof {

using executorch::extension::make_tensor_ptr;
using executorch::extension::Module;
using executorch::extension::TensorPtr;
using executorch::runtime::Error;
using executorch::runtime::EValue;
using executorch::runtime::TensorInfo;

namespace {

void check(Error error, const char* action) {
  if (error != Error::Ok) fail(std::string(action) + " failed with " + executorch::runtime::to_string(error));
}

template <typename Result>
auto checked(Result result, const char* action) {
  check(result.error(), action);
  return std::move(*result);
}

template <typename Numbers>
std::string json_list(const Numbers& numbers) {
  std::string text;
  for (auto number : numbers) text += (text.empty() ? "" : ",") + std::to_string(number);
  return "[" + text + "]";
}

TensorPtr tensor_like(const TensorInfo& info, std::vector<int32_t> sizes, std::vector<uint8_t> data) {
  return make_tensor_ptr(std::move(sizes), std::move(data), {info.dim_order().begin(), info.dim_order().end()}, {},
                         info.scalar_type());
}

}  // namespace

uint64_t now_ns() {
  using namespace std::chrono;
  return duration_cast<nanoseconds>(steady_clock::now().time_since_epoch()).count();
}

void fail(const std::string& reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  _exit(1);
}

std::vector<uint8_t> read_file(const std::string& path) {
  FILE* file = std::fopen(path.c_str(), "rb");
  if (!file || std::fseek(file, 0, SEEK_END) != 0) fail("cannot read " + path + ": " + std::strerror(errno));
  std::vector<uint8_t> data(std::ftell(file));
  std::rewind(file);
  if (std::fread(data.data(), 1, data.size(), file) != data.size()) fail("cannot read all of " + path);
  std::fclose(file);
  return data;
}

void write_file(const std::string& path, const void* data, size_t size) {
  FILE* file = std::fopen(path.c_str(), "wb");
  if (!file || (size && std::fwrite(data, 1, size, file) != size) || std::fclose(file) != 0)
    fail("cannot write " + path + ": " + std::strerror(errno));
}

Workload::Workload(const std::string& model, const std::vector<std::string>& data_files, std::string method,
                   std::unique_ptr<executorch::runtime::EventTracer> tracer)
    : module_(model, data_files, Module::LoadMode::File, std::move(tracer)), method_(std::move(method)) {}

uint64_t Workload::load() {
  const uint64_t start = now_ns();
  check(module_.load(executorch::runtime::Program::Verification::Minimal), "loading the program");
  check(module_.load_method(method_), "loading the method");
  return now_ns() - start;
}

void Workload::bind_inputs(const std::vector<std::string>& specs) {
  for (const std::string& spec : specs) {
    const size_t colon = spec.find(':');
    const std::string kind = spec.substr(0, colon), text = spec.substr(colon + 1);
    if (kind == "tensor") {
      inputs_.push_back(tensor_input(inputs_.size(), text));
    } else if (kind == "int") {
      inputs_.emplace_back(static_cast<int64_t>(std::strtoll(text.c_str(), nullptr, 10)));
    } else if (kind == "double") {
      inputs_.emplace_back(std::strtod(text.c_str(), nullptr));
    } else if (kind == "bool") {
      inputs_.emplace_back(text == "1");
    } else if (kind == "string") {
      const std::string& kept = strings_.emplace_back(text);
      inputs_.emplace_back(&string_views_.emplace_back(kept.data(), kept.size()));
    } else if (kind == "none") {
      inputs_.emplace_back();
    } else {
      fail("unknown kind of input: " + spec);
    }
  }
  bind_unplanned_outputs();
}

EValue Workload::tensor_input(size_t index, const std::string& spec) {
  const auto meta = checked(module_.method_meta(method_), "reading the method's metadata");
  const TensorInfo info = checked(meta.input_tensor_meta(index), "reading an input's metadata");
  const size_t colon = spec.find(':');
  std::vector<int32_t> sizes;
  size_t bytes = executorch::runtime::elementSize(info.scalar_type());
  for (const char* at = spec.c_str(); at < spec.c_str() + colon;) {
    char* end;
    sizes.push_back(std::strtol(at, &end, 10));
    bytes *= sizes.back();
    at = end + 1;
  }
  std::vector<uint8_t> data = read_file(spec.substr(colon + 1));
  if (data.size() != bytes)
    fail("input " + std::to_string(index) + " has " + std::to_string(data.size()) + " bytes and needs " +
         std::to_string(bytes));
  return EValue(*tensors_.emplace_back(tensor_like(info, std::move(sizes), std::move(data))));
}

// A program exported with alloc_graph_output=False leaves the memory of its outputs to the caller.
void Workload::bind_unplanned_outputs() {
  const auto meta = checked(module_.method_meta(method_), "reading the method's metadata");
  for (size_t index = 0; index < meta.num_outputs(); ++index) {
    if (checked(meta.output_tag(index), "reading an output's type") != executorch::runtime::Tag::Tensor) continue;
    const TensorInfo info = checked(meta.output_tensor_meta(index), "reading an output's metadata");
    if (info.is_memory_planned()) continue;
    const TensorPtr& tensor = tensors_.emplace_back(
        tensor_like(info, {info.sizes().begin(), info.sizes().end()}, std::vector<uint8_t>(info.nbytes())));
    check(module_.set_output(method_, *tensor, index), "setting an output");
  }
}

uint64_t Workload::infer() {
  // The memory plan reuses an input's space, so each inference needs its inputs again.
  check(module_.set_inputs(method_, inputs_), "setting the inputs");
  const uint64_t start = now_ns();
  auto outputs = module_.execute(method_);
  const uint64_t end = now_ns();
  outputs_ = checked(std::move(outputs), "the inference");
  return end > start ? end - start : 1;
}

void Workload::write_outputs(const std::string& prefix) const {
  std::string listing;
  size_t count = 0;
  for (const EValue& value : outputs_) {
    if (!value.isTensor()) continue;
    const auto& tensor = value.toTensor();
    listing += std::string(count ? "," : "") +
               "{\"scalar_type\":" + std::to_string(static_cast<int>(tensor.scalar_type())) +
               ",\"shape\":" + json_list(tensor.sizes()) + ",\"dim_order\":" + json_list(tensor.dim_order()) + "}";
    write_file(prefix + std::to_string(count++) + ".bin", tensor.const_data_ptr(), tensor.nbytes());
  }
  listing = "[" + listing + "]";
  write_file(prefix + ".json", listing.data(), listing.size());
}

}  // namespace ci_prof
