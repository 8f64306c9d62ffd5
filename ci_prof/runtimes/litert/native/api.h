// What the runner uses of LiteRT's C API, from the library that lies beside it. The wheels have no headers.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include <dlfcn.h>

#include "libraries.h"
#include "support.h"

namespace ci_prof::litert {

#ifdef __APPLE__
constexpr char kLibrary[] = "libLiteRt.dylib";
#else
constexpr char kLibrary[] = "libLiteRt.so";
#endif

constexpr int kCpu = 1, kGpu = 2;
constexpr int kForReading = 0, kForWriting = 1;
constexpr int kPerTensor = 1;
constexpr int kFloat32 = 1, kUint8 = 3, kInt16 = 7, kInt8 = 9, kFloat16 = 10, kFloat64 = 11;
constexpr size_t kMostAxes = 8;

struct Layout {
  unsigned rank : 7;
  bool has_strides : 1;
  int32_t sizes[kMostAxes];
  uint32_t strides[kMostAxes];

  std::vector<int64_t> shape() const { return {sizes, sizes + rank}; }
  size_t count() const {
    size_t product = 1;
    for (int64_t size : shape()) product *= size;
    return product;
  }
};
struct TensorType {
  int element;
  Layout layout;
};
struct Quantisation {
  float scale;
  int64_t zero_point;
};
struct EnvironmentOption {
  enum Tag { kLibraryFolder = 22, kAccelerators = 24, kLeastSeverity = 25 };
  EnvironmentOption(Tag tag, int number) : tag(tag), type(2), number(number) {}
  EnvironmentOption(Tag tag, const char* text) : tag(tag), type(8), text(text) {}

  Tag tag;
  alignas(8) int type;
  union {
    int64_t number;
    const char* text;
  };
};
struct ProfilerEvent {
  const char* name;
  int type;
  uint64_t start_us, length_us, memory[6];
  int64_t node, subgraph;
  int source;
};

inline void* library;

// Every function returns a status, of which 0 is success. LiteRT logs the reason for any other.
class Function {
 public:
  Function(const char* name) : name_(name), address_(dlsym(library, name)) {
    if (!address_) fail(std::string("unknown ABI: this LiteRT lacks ") + name);
  }

  template <typename... Values>
  int attempt(Values... values) const {
    return reinterpret_cast<int (*)(Values...)>(address_)(values...);
  }

  template <typename... Values>
  void operator()(Values... values) const {
    if (const int status = attempt(values...)) fail(std::string(name_) + " failed with status " + std::to_string(status));
  }

 private:
  const char* name_;
  void* address_;
};

template <typename... Values>
void must(const Function& function, Values... values) {
  function(values...);
}

// For the functions that give their result through the last argument.
template <typename Result = void*, typename... Values>
Result get(const Function& function, Values... values) {
  Result result{};
  function(values..., &result);
  return result;
}

// Functions have changed their arguments under the same names, so a call to an unknown library could do anything.
// From 2.4 it tells its ABI, whose first number changes when it breaks. 2.2 and 2.3 are known by a symbol that came then.
inline void confirm_abi() {
  if (dlsym(library, "LiteRtGetRuntimeAbiVersion")) {
    const char* version = get<const char*>("LiteRtGetRuntimeAbiVersion");
    if (std::strncmp(version, "1.", 2) != 0) fail(std::string("unknown ABI: this LiteRT has the ABI ") + version);
  } else if (!dlsym(library, "kLiteRtRuntimeBuiltin")) {
    fail("unknown ABI: this library is from before LiteRT 2.2, or is no LiteRT");
  }
}

// By its path: a search could find another.
inline void open_library(const std::string& program) {
  library = dlopen(beside(program, kLibrary).c_str(), RTLD_NOW);
  if (!library) fail(std::string("cannot load LiteRT: ") + dlerror());
}

}  // namespace ci_prof::litert
