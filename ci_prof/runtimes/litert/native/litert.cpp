// One signature of a .tflite model, as a compiled model of LiteRT.
//
// Its settings:
//
//   input-ranks=N,...   see match_inputs
//   gpu=fp32 or fp16    offers the model to the GPU accelerator that lies beside the program
//   xnnpack=off         runs what stays on the CPU with LiteRT's own kernels
//   placing=yes         does that too, so that a trace has the number of each node that stays on the CPU
//
// LiteRT's profiler has no file format, so a trace is this text:
//
//   LiteRT trace 1
//   load NANOSECONDS
//   said TEXT                                                   with `placing`, each line that it logged as it compiled
//   inference NANOSECONDS                                       and then each of its events, as the profiler gave them:
//   event TYPE SUBGRAPH NODE START_MICROSECOND MICROSECONDS NAME

#include <cinttypes>
#include <cstdlib>
#include <map>

#include <fcntl.h>
#include <unistd.h>

#include "port.h"
#include "workload.h"

namespace ci_prof {
namespace {

using namespace litert;

std::string setting(const Options& options, const std::string& key) {
  for (const std::string& each : options.settings)
    if (each.rfind(key + "=", 0) == 0) return each.substr(key.size() + 1);
  return "";
}

class Signature final : public Workload {
 public:
  Signature(const Options& options, bool traced)
      : options_(options), traced_(traced), on_gpu_(!setting(options, "gpu").empty()) {
    constexpr int kErrors = 3;
    const int accelerators = on_gpu_ ? kCpu | kGpu : kCpu;
    const std::string folder = beside(options.program, "");
    const EnvironmentOption about[] = {{EnvironmentOption::kLibraryFolder, folder.c_str()},
                                       {EnvironmentOption::kAccelerators, accelerators},
                                       {EnvironmentOption::kLeastSeverity, kErrors}};
    environment_ = get("LiteRtCreateEnvironment", static_cast<int>(std::size(about)), about);
    if (on_gpu_) confirm_gpu();
    compiling_ = get("LiteRtCreateOptions");
    must("LiteRtSetOptionsHardwareAccelerators", compiling_, accelerators);
    if (on_gpu_) add_options("gpu_options", setting(options, "gpu") == "fp16" ? "precision = 1\n" : "precision = 2\n");
    std::string for_cpu = "num_threads = " + std::to_string(options.threads) + "\n";
    if (is_placing() || setting(options, "xnnpack") == "off") for_cpu += "kernel_mode = \"builtin\"\n";
    // 2.4 renamed these options, and each release ignores the other name.
    for (const char* name : {"xnnpack", "cpu_options"}) add_options(name, for_cpu);
    if (traced) add_options("runtime_options_string", "enable_profiling = true\n");
  }

  uint64_t load() override {
    const std::vector<InputFile> files = read(options_.inputs);
    const uint64_t start = now_ns();
    void* model = get("LiteRtCreateModelFromFile", environment_, options_.model.c_str());
    compile(model);
    find_ports(model);
    fit(files);
    load_ns_ = now_ns() - start;
    if (traced_) profiler_ = get("LiteRtCompiledModelGetProfiler", compiled_);
    return load_ns_;
  }

  void bind_inputs() override { feed(options_.inputs); }

  void vary_inputs(uint64_t number) override {
    for (Port& input : inputs_) input.vary(number);
  }

  uint64_t infer() override {
    static const Function run("LiteRtRunCompiledModel");
    // Starting it drops the events before.
    if (profiler_) must("LiteRtStartProfiler", profiler_);
    const uint64_t start = now_ns();
    run(compiled_, index_, input_buffers_.size(), input_buffers_.data(), output_buffers_.size(), output_buffers_.data());
    const uint64_t returned = now_ns(), end = on_gpu_ ? await_outputs() : returned;
    // The host expects a trace to begin with the first inference. The wait is no part of it, since the profiler has
    // timed a GPU's kernels already.
    if (profiler_ && (!paused_ || trace_.empty())) keep_events(returned - start);
    return end > start ? end - start : 1;
  }

  void call(const std::string&, const std::vector<std::string>& inputs, OutputFiles* files) override {
    feed(inputs);
    infer();
    if (files) add_outputs(*files);
  }

  void write_outputs(const std::string& prefix) override {
    OutputFiles files(prefix);
    add_outputs(files);
  }

  void pause_trace(bool paused) override { paused_ = paused; }

  uint64_t write_trace(const std::string& path) override {
    const std::string text = "LiteRT trace 1\nload " + std::to_string(load_ns_) + "\n" + said_ + trace_;
    write_file(path, text.data(), text.size());
    return 0;
  }

 private:
  void add_options(const char* name, const std::string& toml) {
    must("LiteRtAddOpaqueOptions", compiling_, get("LiteRtCreateOpaqueOptions", name, strdup(toml.c_str()), &std::free));
  }

  // Without its accelerator, LiteRT would run all of the model on the CPU and say nothing.
  void confirm_gpu() const {
    confirm_libraries(options_.program);
    for (size_t index = 0; index < get<size_t>("LiteRtGetNumAccelerators", environment_); ++index)
      if (get<int>("LiteRtGetAcceleratorHardwareSupport", get("LiteRtGetAccelerator", environment_, index)) & kGpu) return;
    fail("LiteRT found no library of a GPU accelerator");
  }

  // A GPU's call returns before its work is done. Returns the moment from which the CPU can read every output.
  uint64_t await_outputs() const {
    for (const Port& output : outputs_) output.locked(kForReading, [](void*) {});
    return now_ns();
  }

  bool is_placing() const { return !setting(options_, "placing").empty(); }

  // Only its log tells why the GPU refused an operator.
  void compile(void* model) {
    const Function create("LiteRtCreateCompiledModel");
    if (!is_placing()) return create(environment_, model, compiling_, &compiled_);
    constexpr char kLog[] = "compiling.log";
    const int usual = dup(STDERR_FILENO);
    dup2(open(kLog, O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
    const int status = create.attempt(environment_, model, compiling_, &compiled_);
    dup2(usual, STDERR_FILENO);
    const std::vector<uint8_t> bytes = read_file(kLog);
    const std::string log(bytes.begin(), bytes.end());
    if (status) fail(log + "LiteRtCreateCompiledModel failed with status " + std::to_string(status));
    for (size_t at = 0, end; (end = log.find('\n', at)) != std::string::npos; at = end + 1)
      said_ += "said " + log.substr(at, end + 1 - at);
  }

  // LiteRT gives a model that has no signature one of its own making.
  void find_ports(void* model) {
    const size_t count = get<size_t>("LiteRtGetNumModelSignatures", model);
    const auto at = [&](size_t index) { return get("LiteRtGetModelSignature", model, index); };
    while (count > 1 && get<const char*>("LiteRtGetSignatureKey", at(index_)) != options_.method)
      if (++index_ == count) fail("the model has no signature " + options_.method);
    void* signature = at(index_);
    for (size_t place = 0; place < get<size_t>("LiteRtGetNumSignatureInputs", signature); ++place)
      inputs_.emplace_back(get<const char*>("LiteRtGetSignatureInputName", signature, place),
                           get("LiteRtGetSignatureInputTensorByIndex", signature, place));
    for (size_t place = 0; place < get<size_t>("LiteRtGetNumSignatureOutputs", signature); ++place)
      outputs_.emplace_back(get<const char*>("LiteRtGetSignatureOutputName", signature, place),
                            get("LiteRtGetSignatureOutputTensorByIndex", signature, place));
    tell_apart(inputs_);
    tell_apart(outputs_);
    match_inputs();
  }

  // A name that is empty or shared gets the place after it.
  static void tell_apart(std::vector<Port>& ports) {
    std::map<std::string, int> uses;
    for (const Port& port : ports) ++uses[port.name];
    for (size_t place = 0; place < ports.size(); ++place)
      if (ports[place].name.empty() || uses[ports[place].name] > 1) ports[place].name += "#" + std::to_string(place);
  }

  // The host lists the inputs in another order than LiteRT, and gives each one's rank among their sorted names.
  void match_inputs() {
    std::map<std::string, size_t> sorted;
    for (size_t place = 0; place < inputs_.size(); ++place) sorted[inputs_[place].name] = place;
    const std::string ranks = setting(options_, "input-ranks");
    for (char* at = const_cast<char*>(ranks.c_str()); *at; at += *at == ',') {
      const size_t rank = std::strtoul(at, &at, 10);
      if (rank >= sorted.size()) fail("the signature has fewer inputs than the file lists");
      places_.push_back(std::next(sorted.begin(), rank)->second);
    }
    if (places_.size() != inputs_.size()) fail("the signature has more inputs than the file lists");
  }

  static std::vector<InputFile> read(const std::vector<std::string>& specs) {
    std::vector<InputFile> files;
    for (const std::string& spec : specs) files.emplace_back(spec.substr(spec.find(':') + 1));
    return files;
  }

  void feed(const std::vector<std::string>& specs) {
    const std::vector<InputFile> files = read(specs);
    fit(files);
    for (size_t place = 0; place < files.size(); ++place) inputs_[places_[place]].write(files[place].data);
  }

  // Gives the model the shapes of those inputs, and buffers for them.
  void fit(const std::vector<InputFile>& files) {
    if (files.size() != inputs_.size()) fail("the signature takes " + std::to_string(inputs_.size()) + " inputs");
    bool fits = !output_buffers_.empty();
    for (size_t given = 0; given < files.size(); ++given) {
      const std::vector<int64_t>& shape = files[given].sizes;
      const size_t place = places_[given];
      Layout& layout = inputs_[place].type.layout;
      if (shape == layout.shape()) continue;
      if (shape.size() > kMostAxes) fail("LiteRT takes no input of more than 8 axes");
      fits = false;
      layout.rank = shape.size();
      std::copy(shape.begin(), shape.end(), layout.sizes);
      must("LiteRtCompiledModelResizeInputTensor", compiled_, index_, place, layout.sizes, shape.size());
    }
    if (fits) return;
    allocate(inputs_, "LiteRtGetCompiledModelInputBufferRequirements", input_buffers_);
    const std::vector<Layout> layouts = output_layouts(true);
    for (size_t place = 0; place < outputs_.size(); ++place) outputs_[place].type.layout = layouts[place];
    allocate(outputs_, "LiteRtGetCompiledModelOutputBufferRequirements", output_buffers_);
  }

  void allocate(std::vector<Port>& ports, const Function& requirements, std::vector<void*>& buffers) {
    buffers.clear();
    for (Port& port : ports) {
      port.allocate(environment_, get(requirements, compiled_, index_, buffers.size()));
      buffers.push_back(port.buffer);
    }
  }

  std::vector<Layout> output_layouts(bool plan_anew) const {
    std::vector<Layout> layouts(outputs_.size());
    must("LiteRtGetCompiledModelOutputTensorLayouts", compiled_, index_, layouts.size(), layouts.data(), plan_anew);
    return layouts;
  }

  void add_outputs(OutputFiles& files) const {
    const std::vector<Layout> layouts = output_layouts(false);
    for (size_t place = 0; place < outputs_.size(); ++place) outputs_[place].add_to(files, layouts[place]);
  }

  void keep_events(uint64_t latency_ns) {
    std::vector<ProfilerEvent> events(get<int>("LiteRtGetNumProfilerEvents", profiler_));
    must("LiteRtGetProfilerEvents", profiler_, static_cast<int>(events.size()), events.data());
    trace_ += "inference " + std::to_string(latency_ns) + "\n";
    for (const ProfilerEvent& each : events) {
      char line[512];
      std::snprintf(line, sizeof line, "event %d %" PRId64 " %" PRId64 " %" PRIu64 " %" PRIu64 " %s", each.type,
                    each.subgraph, each.node, each.start_us, each.length_us, each.name);
      trace_.append(line, std::strcspn(line, "\r\n")) += '\n';
    }
  }

  const Options options_;
  const bool traced_, on_gpu_;
  void *environment_, *compiling_, *compiled_ = nullptr, *profiler_ = nullptr;
  size_t index_ = 0;
  std::vector<Port> inputs_, outputs_;
  std::vector<size_t> places_;
  std::vector<void*> input_buffers_, output_buffers_;
  bool paused_ = false;
  uint64_t load_ns_ = 0;
  std::string said_, trace_;
};

}  // namespace

std::unique_ptr<Workload> make_workload(const Options& options, bool traced) {
  options.claim_processor();
  open_library(options.program);
  confirm_libraries(options.program);
  announce_start();
  confirm_abi();
  return std::make_unique<Signature>(options, traced);
}

}  // namespace ci_prof
