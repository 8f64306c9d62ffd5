// Counts the instructions and the KleidiAI kernels of each operator in one inference of a .tflite model.
//
// LiteRT's library exports no kernel, so none can be interposed. Instead the bundle's kernels.txt has a line
// "OFFSET NAME" for the start of each. That instruction is replaced with a branch to code that counts the call.

#include <sys/mman.h>

#include "api.h"
#include "stepped_clock.h"

namespace ci_prof {
namespace {

// x16 and x17 are free at the start of a function.
struct Detour {
  uint32_t count_the_call[4] = {
      0x580000d0,  // ldr x16, calls
      0xf9400211,  // ldr x17, [x16]
      0x91000631,  // add x17, x17, 1
      0xf9000211,  // str x17, [x16]
  };
  uint32_t displaced, branch_back;
  uint64_t* calls;
};

struct Kernel {
  uint64_t offset, calls;
  char name[200];
};

constexpr size_t kMostKernels = 2048;
// A branch reaches 128 MB either way.
constexpr intptr_t kReach = 1 << 27, kStep = 1 << 20;
Kernel kernels[kMostKernels];
size_t kernel_count;

uint32_t branch(const void* from, const void* to) {
  return 0x14000000 | ((static_cast<const char*>(to) - static_cast<const char*>(from)) / 4 & 0x3ffffff);
}

Detour* room_near(char* library) {
  const size_t bytes = kMostKernels * sizeof(Detour);
  for (intptr_t away = kStep; away < kReach / 2; away += kStep) {
    for (char* wanted : {library - away, library + away}) {
      void* room = mmap(wanted, bytes, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (room == wanted) return static_cast<Detour*>(room);
      if (room != MAP_FAILED) munmap(room, bytes);
    }
  }
  fail("there is no room near LiteRT's library to count its kernels");
}

void divert(char* entry, Detour& detour, uint64_t& calls) {
  const uintptr_t page_bytes = sysconf(_SC_PAGESIZE);
  char* page = entry - reinterpret_cast<uintptr_t>(entry) % page_bytes;
  uint32_t& first = *reinterpret_cast<uint32_t*>(entry);
  detour = {};
  detour.displaced = first;
  detour.branch_back = branch(&detour.branch_back, entry + 4);
  detour.calls = &calls;
  if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) fail("cannot count LiteRT's kernels");
  first = branch(entry, &detour);
  __builtin___clear_cache(reinterpret_cast<char*>(&detour), reinterpret_cast<char*>(&detour + 1));
  __builtin___clear_cache(entry, entry + 4);
}

}  // namespace

void watch_kernels(const Options& options) {
  FILE* list = std::fopen(beside(options.program, "kernels.txt").c_str(), "r");
  Dl_info about;
  if (!list || !dladdr(dlsym(litert::library, "LiteRtCreateEnvironment"), &about)) fail("cannot find LiteRT's kernels");
  char* library = static_cast<char*>(about.dli_fbase);
  Detour* detours = room_near(library);
  for (; kernel_count < kMostKernels; ++kernel_count) {
    Kernel& kernel = kernels[kernel_count];
    if (std::fscanf(list, "%" SCNu64 " %199s", &kernel.offset, kernel.name) != 2) break;
    divert(library + kernel.offset, detours[kernel_count], kernel.calls);
  }
  std::fclose(list);
}

void log_kernels(FILE* log) {
  for (Kernel* kernel = kernels; kernel < kernels + kernel_count; ++kernel) {
    if (log && kernel->calls) std::fprintf(log, "kernel %" PRIu64 " %s\n", kernel->calls, kernel->name);
    kernel->calls = 0;
  }
}

}  // namespace ci_prof
