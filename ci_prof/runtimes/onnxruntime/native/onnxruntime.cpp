// One ONNX model, on the ONNX Runtime library that lies beside this program, and perhaps on a plug-in provider there.
//
// The wheels have no headers. The C API is a table of functions that releases only add to, so its places are named here.

#include <algorithm>
#include <cstdio>

#include <dlfcn.h>

#include "workload.h"

namespace ci_prof {
namespace {

#ifdef __APPLE__
constexpr char kLibrary[] = "libonnxruntime.dylib";
#else
constexpr char kLibrary[] = "libonnxruntime.so";
#endif
// Release 1.8 has every function before HasValue, which came with optional outputs. The rest came with plug-ins.
constexpr uint32_t kApiVersion = 8, kApiVersionWithPlugIns = 23;
// The settings that are for this program. ../providers.py writes them.
constexpr char kProvider[] = "ci_prof.provider", kSoftwareGpu[] = "ci_prof.software_gpu";
constexpr int kLogErrors = 3, kDeviceAllocator = 0, kDefaultMemory = 0;
constexpr int kFloat = 1, kString = 8, kHalf = 10, kDouble = 11;
constexpr int kTensor = 1, kSequence = 2, kMap = 3, kOptional = 6;

enum Place {
  GetErrorMessage = 2, CreateEnv = 3, DisableTelemetryEvents = 6, CreateSession = 7, Run = 9,
  CreateSessionOptions = 10, EnableProfiling = 14, SetIntraOpNumThreads = 24, SessionGetOutputCount = 31,
  SessionGetInputTypeInfo = 33, SessionGetOutputTypeInfo = 34, SessionGetInputName = 36, SessionGetOutputName = 37,
  CreateTensorWithDataAsOrtValue = 49, GetTensorMutableData = 51, GetStringTensorDataLength = 53,
  GetStringTensorContent = 54, CastTypeInfoToTensorInfo = 55, GetOnnxTypeFromTypeInfo = 56,
  GetTensorElementType = 60, GetDimensionsCount = 61, GetDimensions = 62, GetTensorTypeAndShape = 65,
  GetValueType = 67, CreateCpuMemoryInfo = 69, GetAllocatorWithDefaultOptions = 78, GetValue = 80, GetValueCount = 81,
  ReleaseValue = 96, SessionEndProfiling = 110, AddSessionConfigEntry = 130, SessionGetProfilingStartTimeNs = 146,
  HasValue = 192, RegisterExecutionProviderLibrary = 301, GetEpDevices = 303,
  SessionOptionsAppendExecutionProviderV2 = 304, HardwareDeviceType = 307, EpDeviceDevice = 316,
};

// By ONNX's number for an element type: ExecuTorch's number, which the host reads, and the size.
struct Element {
  int type;
  size_t bytes;
};
constexpr Element kElements[] = {{-1, 0}, {6, 4}, {0, 1}, {1, 1}, {27, 2}, {2, 2},  {3, 4},  {4, 8},   {-1, 0},
                                 {11, 1}, {5, 2}, {7, 8}, {28, 4}, {29, 8}, {9, 8}, {10, 16}, {15, 2}};

void* const* api;
void* const* (*api_of_version)(uint32_t);

template <typename Result, typename... Values>
Result invoke(Place place, Values... values) {
  return reinterpret_cast<Result (*)(Values...)>(api[place])(values...);
}

template <typename... Values>
void must(Place place, Values... values) {
  if (void* status = invoke<void*>(place, values...)) fail(invoke<const char*>(GetErrorMessage, status));
}

// For the functions that give their result through the last argument.
template <typename Result = void*, typename... Values>
Result get(Place place, Values... values) {
  Result result{};
  must(place, values..., &result);
  return result;
}

// By its path: a search could find a phone's own, in /system/lib64.
void open_library(const Options& options) {
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  void* library = dlopen(beside(options.program, kLibrary).c_str(), RTLD_NOW);
  void* entry = library ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (!entry) fail(std::string("cannot load ONNX Runtime: ") + dlerror());
  api_of_version = *reinterpret_cast<const decltype(api_of_version)* (*)()>(entry)();
  if (!(api = api_of_version(kApiVersion))) fail("ONNX Runtime is older than 1.8");
}

std::vector<void*> devices_of(void* environment) {
  void* const* devices = nullptr;
  size_t count = 0;
  must(GetEpDevices, environment, &devices, &count);
  return {devices, devices + count};
}

// What the provider refuses stays on the CPU. The session's outputs do too, so Run ends only once they can be read.
void add_provider(void* environment, void* options, const std::string& library) {
  if (!api_of_version(kApiVersionWithPlugIns)) fail("this ONNX Runtime cannot load plug-in providers");
  // ONNX Runtime would look for a relative path beside its own library.
  const char* path = realpath(library.c_str(), nullptr);
  if (!path) fail("the runner lacks the provider " + library.substr(library.rfind('/') + 1));
  const std::vector<void*> built_in = devices_of(environment);
  must(RegisterExecutionProviderLibrary, environment, "ci_prof_provider", path);
  // The types are numbered CPU, GPU, NPU, and the highest is wanted.
  const auto type_of = [](void* device) { return invoke<int>(HardwareDeviceType, invoke<void*>(EpDeviceDevice, device)); };
  void* chosen = nullptr;
  for (void* device : devices_of(environment)) {
    const bool is_new = std::find(built_in.begin(), built_in.end(), device) == built_in.end();
    if (is_new && (!chosen || type_of(device) > type_of(chosen))) chosen = device;
  }
  if (!chosen) fail("the provider offers no device");
  void* const none = nullptr;
  must(SessionOptionsAppendExecutionProviderV2, options, environment, &chosen, size_t{1}, none, none, size_t{0});
}

std::vector<std::string> strings_of(void* tensor, size_t count) {
  std::string joined(get<size_t>(GetStringTensorDataLength, tensor), '\0');
  std::vector<size_t> starts(count + 1, joined.size());
  must(GetStringTensorContent, tensor, joined.data(), joined.size(), starts.data(), count);
  std::vector<std::string> strings;
  for (size_t at = 0; at < count; ++at) strings.push_back(joined.substr(starts[at], starts[at + 1] - starts[at]));
  return strings;
}

void add_tensor(OutputFiles& files, const std::string& name, void* tensor) {
  void* info = get(GetTensorTypeAndShape, tensor);
  const size_t type = get<int>(GetTensorElementType, info);
  std::vector<int64_t> sizes(get<size_t>(GetDimensionsCount, info));
  must(GetDimensions, info, sizes.data(), sizes.size());
  size_t count = 1;
  for (int64_t size : sizes) count *= size;
  if (type == kString) files.add_strings(name, sizes, strings_of(tensor, count));
  else if (type >= std::size(kElements) || !kElements[type].bytes) files.add_unreadable(name);
  else files.add_tensor(name, kElements[type].type, sizes, {}, get(GetTensorMutableData, tensor), count * kElements[type].bytes);
}

// The parts of a sequence are named NAME[0] and so on, and those of a map NAME.keys and NAME.values.
void add_value(OutputFiles& files, const std::string& name, void* value, void* allocator) {
  const int kind = get<int>(GetValueType, value);
  if (kind == kTensor) return add_tensor(files, name, value);
  if (kind != kSequence && kind != kMap) return files.add_unreadable(name);
  const int count = get<size_t>(GetValueCount, value);
  if (!count) files.add_nothing(name);
  for (int index = 0; index < count; ++index) {
    void* part = get(GetValue, value, index, allocator);
    add_value(files, name + (kind == kSequence ? "[" + std::to_string(index) + "]" : index ? ".values" : ".keys"), part, allocator);
    invoke<void>(ReleaseValue, part);
  }
}

class Session final : public Workload {
 public:
  Session(const Options& options, bool traced) : model_(options.model), specs_(options.inputs) {
    environment_ = get(CreateEnv, kLogErrors, "ci_prof");
    must(DisableTelemetryEvents, environment_);
    allocator_ = get(GetAllocatorWithDefaultOptions);
    options_ = get(CreateSessionOptions);
    must(SetIntraOpNumThreads, options_, static_cast<int>(options.threads));
    if (traced) must(EnableProfiling, options_, "profile");
    std::string provider;
    for (const std::string& setting : options.settings) {
      const std::string key = setting.substr(0, setting.find('=')), value = setting.substr(key.size() + 1);
      if (key == kProvider) provider = beside(options.program, value);
      else if (key == kSoftwareGpu) setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1", 1);
      else must(AddSessionConfigEntry, options_, key.c_str(), value.c_str());
    }
    // Last, since a provider reads its options from the session's entries.
    if (!provider.empty()) add_provider(environment_, options_, provider);
  }

  uint64_t load() override {
    const uint64_t start = now_ns();
    session_ = get(CreateSession, environment_, model_.c_str(), options_);
    return now_ns() - start;
  }

  void bind_inputs() override {
    memory_ = get(CreateCpuMemoryInfo, kDeviceAllocator, kDefaultMemory);
    for (size_t index = 0; index < specs_.size(); ++index) {
      void* info = get(CastTypeInfoToTensorInfo, get(SessionGetInputTypeInfo, session_, index));
      types_.push_back(get<int>(GetTensorElementType, info));
      input_names_.push_back(get(SessionGetInputName, session_, index, allocator_));
    }
    outputs_.resize(get<size_t>(SessionGetOutputCount, session_));
    for (size_t index = 0; index < outputs_.size(); ++index) {
      output_names_.push_back(get<const char*>(SessionGetOutputName, session_, index, allocator_));
      optional_.push_back(get<int>(GetOnnxTypeFromTypeInfo, get(SessionGetOutputTypeInfo, session_, index)) == kOptional);
    }
    feed(specs_);
  }

  void vary_inputs(uint64_t number) override {
    for (size_t index = 0; index < files_.size(); ++index) {
      const int type = types_[index];
      if (type == kFloat || type == kHalf || type == kDouble)
        stamp(files_[index].data.data(), files_[index].data.size(), kElements[type].bytes, number);
    }
  }

  uint64_t infer() override {
    for (void*& output : outputs_) {
      if (output) invoke<void>(ReleaseValue, output);
      output = nullptr;
    }
    const uint64_t start = now_ns();
    must(Run, session_, static_cast<void*>(nullptr), input_names_.data(), inputs_.data(), inputs_.size(),
         output_names_.data(), outputs_.size(), outputs_.data());
    const uint64_t end = now_ns();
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

  // ONNX Runtime names the file itself, by the time of day.
  uint64_t write_trace(const std::string& path) override {
    const uint64_t start_ns = get<uint64_t>(SessionGetProfilingStartTimeNs, session_);
    if (std::rename(get<char*>(SessionEndProfiling, session_, allocator_), path.c_str()) != 0) fail("cannot write " + path);
    return start_ns;
  }

 private:
  void feed(const std::vector<std::string>& specs) {
    for (void* input : inputs_) invoke<void>(ReleaseValue, input);
    inputs_.clear();
    files_.clear();
    for (size_t index = 0; index < specs.size(); ++index) {
      InputFile& file = files_.emplace_back(specs[index].substr(specs[index].find(':') + 1));
      inputs_.push_back(get(CreateTensorWithDataAsOrtValue, memory_, file.data.data(), file.data.size(), file.sizes.data(),
                            file.sizes.size(), types_[index]));
    }
  }

  void add_outputs(OutputFiles& files) const {
    for (size_t index = 0; index < outputs_.size(); ++index) {
      void* output = outputs_[index];
      if (optional_[index] && !(output && get<int>(HasValue, output))) files.add_nothing(output_names_[index]);
      else add_value(files, output_names_[index], output, allocator_);
    }
  }

  const std::string model_;
  const std::vector<std::string> specs_;
  void *environment_, *allocator_, *options_, *memory_ = nullptr, *session_ = nullptr;
  std::vector<InputFile> files_;
  std::vector<int> types_;
  std::vector<bool> optional_;
  std::vector<void*> inputs_, input_names_, outputs_;
  std::vector<const char*> output_names_;
};

}  // namespace

std::unique_ptr<Workload> make_workload(const Options& options, bool traced) {
  options.claim_processor();
  open_library(options);
  confirm_libraries(options.program);
  announce_start();
  return std::make_unique<Session>(options, traced);
}

}  // namespace ci_prof
