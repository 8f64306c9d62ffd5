// Prints a line for each device that Vulkan has: "software NAME" or "hardware NAME". Without Vulkan it prints nothing.
//
// No header is needed for so little, and the loader is opened by name, so a runner starts on a system that lacks it.
#pragma once

#include <cstdint>
#include <cstdio>
#include <vector>

#include <dlfcn.h>

namespace ci_prof {

inline int list_gpus() {
  constexpr uint32_t kInstanceCreateInfo = 1, kCpuDevice = 4;
  struct InstanceInfo {
    uint32_t type;
    const void* next;
    uint32_t flags;
    const void* application;
    uint32_t layer_count;
    const void* layers;
    uint32_t extension_count;
    const void* extensions;
  };
  // The start of VkPhysicalDeviceProperties, and room for its rest.
  struct alignas(8) Properties {
    uint32_t api_version, driver_version, vendor, device, type;
    char name[256], rest[1024];
  };

  void* loader = dlopen("libvulkan.so.1", RTLD_NOW);
  // Android's name for it.
  if (!loader) loader = dlopen("libvulkan.so", RTLD_NOW);
  if (!loader) return 0;
  const auto create = reinterpret_cast<int (*)(const InstanceInfo*, const void*, void**)>(dlsym(loader, "vkCreateInstance"));
  const auto enumerate = reinterpret_cast<int (*)(void*, uint32_t*, void**)>(dlsym(loader, "vkEnumeratePhysicalDevices"));
  const auto describe = reinterpret_cast<void (*)(void*, Properties*)>(dlsym(loader, "vkGetPhysicalDeviceProperties"));

  InstanceInfo info{};
  info.type = kInstanceCreateInfo;
  void* instance = nullptr;
  uint32_t count = 0;
  if (!create || !enumerate || !describe || create(&info, nullptr, &instance) || enumerate(instance, &count, nullptr)) return 0;
  std::vector<void*> devices(count);
  if (enumerate(instance, &count, devices.data()) < 0) return 0;
  for (uint32_t index = 0; index < count; ++index) {
    Properties properties{};
    describe(devices[index], &properties);
    std::printf("%s %.255s\n", properties.type == kCpuDevice ? "software" : "hardware", properties.name);
  }
  std::fflush(stdout);
  return 0;
}

}  // namespace ci_prof
