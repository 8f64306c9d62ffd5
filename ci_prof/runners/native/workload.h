// One method of one ExecuTorch program, with its inputs.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>

namespace ci_prof {

uint64_t now_ns();

// Print the reason and end the process. ExecuTorch has already logged its own details.
[[noreturn]] void fail(const std::string& reason);

std::vector<uint8_t> read_file(const std::string& path);
void write_file(const std::string& path, const void* data, size_t size);

class Workload {
 public:
  Workload(const std::string& model, const std::vector<std::string>& data_files, std::string method,
           std::unique_ptr<executorch::runtime::EventTracer> tracer);

  // Returns the time taken to load the program and initialise the method.
  uint64_t load();

  // Each of "tensor:2x3:FILE", "int:5", "double:0.5", "bool:1", "string:TEXT" or "none:".
  void bind_inputs(const std::vector<std::string>& specs);

  // Returns the time of one inference, without that of setting its inputs.
  uint64_t infer();

  // Writes the last inference's output tensors as PREFIX<i>.bin, and their types and shapes as PREFIX.json.
  void write_outputs(const std::string& prefix) const;

 private:
  executorch::runtime::EValue tensor_input(size_t index, const std::string& spec);
  void bind_unplanned_outputs();

  executorch::extension::Module module_;
  const std::string method_;
  std::vector<executorch::runtime::EValue> inputs_;
  std::vector<executorch::runtime::EValue> outputs_;
  // What the values above point into.
  std::vector<executorch::extension::TensorPtr> tensors_;
  std::deque<std::string> strings_;
  std::deque<executorch::aten::ArrayRef<char>> string_views_;
};

}  // namespace ci_prof
