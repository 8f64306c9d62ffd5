// An input or an output of a signature, with its buffer.
//
// The host sees a quantised one as the real numbers that it stands for, in float32. So two models compare whatever
// their scales are, and so does a quantised model with the float one that it came from.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "api.h"

namespace ci_prof::litert {

// By LiteRT's number for an element type: ExecuTorch's number, which the host reads, and the size.
struct Element {
  int type;
  size_t bytes;
};
constexpr Element kElements[] = {{-1, 0}, {6, 4}, {3, 4},   {0, 1},  {4, 8},  {-1, 0}, {11, 1}, {2, 2},  {9, 8},  {1, 1},
                                 {5, 2},  {7, 8}, {10, 16}, {29, 8}, {-1, 0}, {-1, 0}, {28, 4}, {27, 2}, {-1, 0}, {15, 2}};

class Port {
 public:
  Port(std::string name, void* tensor) : name(std::move(name)), type(get<TensorType>("LiteRtGetRankedTensorType", tensor)) {
    const bool is_narrow = type.element == kUint8 || type.element == kInt8 || type.element == kInt16;
    if (is_narrow && get<int>("LiteRtGetQuantizationTypeId", tensor) == kPerTensor)
      quantisation_ = get<Quantisation>("LiteRtGetPerTensorQuantization", tensor);
  }

  void allocate(void* environment, void* requirements) {
    if (buffer) Function("LiteRtDestroyTensorBuffer").attempt(buffer);
    buffer = get("LiteRtCreateManagedTensorBufferFromRequirements", environment, &type, requirements);
  }

  void write(const std::vector<uint8_t>& data) {
    const size_t count = type.layout.count();
    if (data.size() != count * (is_quantised() ? sizeof(float) : element().bytes)) fail("the input " + name + " has another size");
    locked(kForWriting, [&](void* memory) {
      if (!is_quantised()) return void(std::copy(data.begin(), data.end(), static_cast<uint8_t*>(memory)));
      as_integers(memory, [&](auto* integers) {
        using Limits = std::numeric_limits<std::remove_pointer_t<decltype(integers)>>;
        for (size_t at = 0; at < count; ++at) {
          const float step = std::round(reinterpret_cast<const float*>(data.data())[at] / quantisation_.scale);
          integers[at] = std::fmin(std::fmax(step + quantisation_.zero_point, Limits::min()), Limits::max());
        }
      });
    });
  }

  void vary(uint64_t number) {
    if (!(is_quantised() || type.element == kFloat32 || type.element == kFloat16 || type.element == kFloat64)) return;
    constexpr int kForBoth = 2;
    locked(kForBoth, [&](void* memory) { stamp(memory, type.layout.count() * element().bytes, element().bytes, number); });
  }

  // `actual` is the shape that the last inference gave it.
  void add_to(OutputFiles& files, const Layout& actual) const {
    if (!element().bytes) return files.add_unreadable(name);
    const size_t count = actual.count();
    if (count > type.layout.count()) fail("the output " + name + " is larger than its buffer");
    locked(kForReading, [&](void* memory) {
      if (!is_quantised()) return files.add_tensor(name, element().type, actual.shape(), {}, memory, count * element().bytes);
      std::vector<float> real(count);
      as_integers(memory, [&](auto* integers) {
        for (size_t at = 0; at < count; ++at) real[at] = quantisation_.scale * (integers[at] - quantisation_.zero_point);
      });
      files.add_tensor(name, kElements[kFloat32].type, actual.shape(), {}, real.data(), count * sizeof(float));
    });
  }

  template <typename Use>
  void locked(int mode, Use use) const {
    static const Function lock("LiteRtLockTensorBuffer"), unlock("LiteRtUnlockTensorBuffer");
    void* memory;
    lock(buffer, &memory, mode);
    use(memory);
    unlock(buffer);
  }

  std::string name;
  TensorType type;
  void* buffer = nullptr;

 private:
  bool is_quantised() const { return quantisation_.scale > 0; }
  Element element() const { return kElements[static_cast<size_t>(type.element) < std::size(kElements) ? type.element : 0]; }

  template <typename Use>
  void as_integers(void* memory, Use use) const {
    if (type.element == kUint8) use(static_cast<uint8_t*>(memory));
    else if (type.element == kInt8) use(static_cast<int8_t*>(memory));
    else use(static_cast<int16_t*>(memory));
  }

  Quantisation quantisation_{};
};

}  // namespace ci_prof::litert
