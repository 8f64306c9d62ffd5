// Stands in for a stock executor_runner, which no package holds: the wheel's runtime and tracer behind its flags.
//
// settings.so, a text file beside it, has the flags of the release to imitate, and then a line that XNNPACK would log.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

#include <executorch/devtools/etdump/etdump_flatcc.h>
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/platform/runtime.h>

namespace executorch::extension::threadpool {
struct ThreadPool {
  bool _unsafe_reset_threadpool(uint32_t threads);
};
ThreadPool* get_threadpool();
}  // namespace executorch::extension::threadpool

using namespace executorch::extension;

int main(int argc, char** argv) {
  const std::string own = argv[0];
  std::ifstream settings(own.substr(0, own.rfind('/')) + "/settings.so");
  std::string known, logged;
  std::getline(settings, known);
  std::getline(settings, logged);
  std::map<std::string, std::string> flags;
  std::istringstream names(known);
  for (std::string name; names >> name;) flags[name];
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i], name = word.substr(2, word.find('=') - 2);
    if (name == "help") {
      for (const auto& flag : flags) std::cout << "    -" << flag.first << " (Its purpose.) type: string default: \"\"\n";
      return 1;
    }
    if (!flags.count(name)) return std::cerr << "ERROR: unknown command line flag '" << name << "'\n", 1;
    flags[name] = word.substr(word.find('=') + 1);
  }
  if (logged == "crash") std::abort();
  std::cerr << logged << "\n";

  executorch::runtime::runtime_init();
  threadpool::get_threadpool()->_unsafe_reset_threadpool(std::stoi(flags["cpu_threads"]));
  auto* tracer = new executorch::etdump::ETDumpGen;
  Module module(flags["model_path"], Module::LoadMode::File, std::unique_ptr<executorch::runtime::EventTracer>(tracer));
  if (module.load() != executorch::runtime::Error::Ok) return 1;
  const std::string method = flags["method_name"].empty() ? *module.program()->get_method_name(0) : flags["method_name"];
  const auto sizes = module.method_meta(method)->input_tensor_meta(0)->sizes();
  auto input = ones({sizes.begin(), sizes.end()});
  if (!flags["inputs"].empty()) std::ifstream(flags["inputs"]).read(input->mutable_data_ptr<char>(), input->nbytes());
  for (int count = std::stoi(flags["num_executions"]); count > 0; --count) {
    const auto output = module.execute(method, input)->at(0).toTensor();
    if (count == 1) std::cout << "Output 0: tensor([" << *output.const_data_ptr<float>() << "])\n";
    if (!flags["output_file"].empty())
      std::ofstream(flags["output_file"] + "-0.bin").write(output.const_data_ptr<char>(), output.nbytes());
  }
  const auto trace = tracer->get_etdump_data();
  std::ofstream(flags["etdump_path"]).write(static_cast<char*>(trace.buf), trace.size);
}
