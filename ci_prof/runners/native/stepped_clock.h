// An observer for a runtime that has a profiler of its own. It counts one inference, under QEMU with the plugin of
// counter.cpp.
//
//   observer [the flags of options.h] --log FILE --count yes
//
// The profiler is on, and sees a clock that advances by a microsecond at each reading. So every time in its profile,
// FILE.trace, names one reading. The lines of FILE:
//
//   kernel CALLS NAME                        a kernel that ran before the next tick, if the runtime's observer sees those
//   tick MICROSECOND INSTRUCTIONS SME SME2   what executed since the reading before
//   start MICROSECOND                        from which the profile counts
//
// It defines `main`, so one file of a program includes it. That file defines the two functions that it declares.
#pragma once

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <ctime>

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "marks.h"
#include "workload.h"

namespace ci_prof {

// Once the runtime's library is loaded.
void watch_kernels(const Options& options);
// Writes the `kernel` lines of those that ran since the last time, unless `log` is null.
void log_kernels(FILE* log);

}  // namespace ci_prof

namespace {

thread_local bool is_main;
uint64_t now_us = 1'000'000;
FILE* log_file;
int counts[2];

// What the C library's allocator executes follows the heap's history, down to the lengths of paths. So in the counted
// inference small blocks come from here, at a fixed cost, and nothing is freed.
constexpr size_t kHeader = 64, kLargestBlock = 1 << 16;
alignas(kHeader) char arena[1 << 28];
size_t arena_used;

bool in_arena(void* block) { return block >= arena && block < arena + sizeof arena; }

}  // namespace

extern "C" {

void* __libc_malloc(size_t size);
void* __libc_realloc(void* block, size_t size);
void __libc_free(void* block);

void* malloc(size_t size) {
  if (!(log_file && is_main) || size > kLargestBlock || arena_used + 2 * kLargestBlock > sizeof arena)
    return __libc_malloc(size);
  char* block = arena + arena_used + kHeader;
  arena_used += kHeader + (size + kHeader - 1) / kHeader * kHeader;
  reinterpret_cast<size_t*>(block)[-1] = size;
  return block;
}

void* realloc(void* block, size_t size) {
  if (!in_arena(block)) return __libc_realloc(block, size);
  return std::memcpy(malloc(size), block, std::min(size, static_cast<size_t*>(block)[-1]));
}

void free(void* block) {
  if (!log_file && !in_arena(block)) __libc_free(block);
}

}  // extern "C"

extern "C" __attribute__((visibility("default"))) int clock_gettime(clockid_t clock, timespec* now) {
  using namespace ci_prof;
  if (!is_main) return syscall(SYS_clock_gettime, clock, now);
  if (log_file) {
    syscall(kMarkCall, kReportKinds, counts[1]);
    uint64_t ran[3];
    if (read(counts[0], ran, sizeof ran) != sizeof ran) fail("QEMU's plugin did not count instructions");
    log_kernels(log_file);
    std::fprintf(log_file, "tick %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", now_us, ran[0], ran[1], ran[2]);
  }
  *now = {static_cast<time_t>(now_us / 1'000'000), static_cast<long>(now_us % 1'000'000 * 1000)};
  ++now_us;
  syscall(kMarkCall, kStartCounting);
  return 0;
}

int main(int argc, char** argv) {
  using namespace ci_prof;
  std::string log_name;
  const Options options(argc, argv, [&](const std::string& flag, const char* value) {
    if (flag == "--log") log_name = value;
    return flag == "--log" || flag == "--count";
  });
  if (pipe2(counts, O_NONBLOCK) != 0) fail("cannot make a pipe");
  is_main = true;
  Workload& workload = *make_workload(options, true).release();
  watch_kernels(options);
  workload.load();
  options.confirm_level();
  // The host learns from this whether a failure was in the load.
  std::puts("loaded");
  std::fflush(stdout);
  workload.bind_inputs();
  // The first inference plans memory, and some kernels pack their weights in it.
  workload.infer();
  if (!options.outputs.empty()) workload.write_outputs(options.outputs);
  log_kernels(nullptr);
  if (!(log_file = std::fopen(log_name.c_str(), "w"))) fail("cannot write the log " + log_name);
  workload.infer();
  std::fprintf(log_file, "start %" PRIu64 "\n", workload.write_trace(log_name + ".trace") / 1000);
  if (std::fclose(log_file) != 0) fail("cannot write the log " + log_name);
  _exit(0);
}
