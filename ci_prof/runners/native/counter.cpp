// A QEMU plugin that counts the guest's instructions between the observer's marks (see marks.h).

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include <unistd.h>

#include "marks.h"

// Version 5 of the plugin interface, which QEMU 10.1 introduced. Packages of QEMU often leave its header out.
extern "C" {
struct Block;
struct Counter {
  void* scoreboard;
  size_t offset;
};
using OnCall = void (*)(uint64_t id, unsigned cpu, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                        uint64_t, uint64_t, uint64_t);

void* qemu_plugin_scoreboard_new(size_t element_size);
uint64_t qemu_plugin_u64_get(Counter counter, unsigned cpu);
void qemu_plugin_u64_set(Counter counter, unsigned cpu, uint64_t value);
size_t qemu_plugin_tb_n_insns(const Block* block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*on_translation)(uint64_t id, Block* block));
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(Block* block, int operation, Counter counter, uint64_t amount);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, OnCall on_call);

int qemu_plugin_version = 5;
}

namespace {

constexpr int kAdd = 0;
Counter executed;

void on_translation(uint64_t, Block* block) {
  qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, kAdd, executed, qemu_plugin_tb_n_insns(block));
}

void on_call(uint64_t, unsigned cpu, int64_t number, uint64_t mark, uint64_t descriptor, uint64_t, uint64_t, uint64_t,
             uint64_t, uint64_t, uint64_t) {
  if (number != ci_prof::kMarkCall) return;
  if (mark == ci_prof::kStartCounting) qemu_plugin_u64_set(executed, cpu, 0);
  if (mark == ci_prof::kReportCount) {
    const uint64_t count = qemu_plugin_u64_get(executed, cpu);
    // In user mode, the guest's descriptors are QEMU's own.
    if (write(static_cast<int>(descriptor), &count, sizeof count) != sizeof count) std::abort();
  }
}

}  // namespace

extern "C" int qemu_plugin_install(uint64_t id, const void*, int, char**) {
  executed = {qemu_plugin_scoreboard_new(sizeof(uint64_t)), 0};
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(id, on_call);
  return 0;
}
