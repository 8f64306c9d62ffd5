// A QEMU plugin that counts the guest's instructions between the observer's marks (see marks.h).

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include <unistd.h>

#include "marks.h"

// Version 5 of the plugin interface, which QEMU 10.1 introduced. Packages of QEMU often leave its header out.
extern "C" {
struct Block;
struct Instruction;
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
Instruction* qemu_plugin_tb_get_insn(const Block* block, size_t index);
size_t qemu_plugin_insn_data(const Instruction* instruction, void* destination, size_t size);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*on_translation)(uint64_t id, Block* block));
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(Block* block, int operation, Counter counter, uint64_t amount);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, OnCall on_call);

int qemu_plugin_version = 5;
}

namespace {

constexpr int kAdd = 0;
enum Kind { kAny, kSme, kSme2, kKinds };
Counter executed[kKinds];

// By A64's encoding. SME2's own are those on several vectors: arithmetic, loads and stores, and moves to or from ZA.
Kind kind_of(uint32_t word) {
  if ((word & 0x9e000000) != 0x80000000) return kAny;
  const bool several = word >> 24 == 0xc1 || (word & 0xfe800000) == 0xa0000000 || (word & 0xff3c0000) == 0xc0040000;
  return several ? kSme2 : kSme;
}

void on_translation(uint64_t, Block* block) {
  uint64_t counts[kKinds] = {};
  const size_t size = qemu_plugin_tb_n_insns(block);
  for (size_t index = 0; index < size; ++index) {
    uint32_t word = 0;
    qemu_plugin_insn_data(qemu_plugin_tb_get_insn(block, index), &word, sizeof word);
    ++counts[kind_of(word)];
  }
  counts[kAny] = size;
  for (int kind = 0; kind < kKinds; ++kind)
    if (counts[kind]) qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, kAdd, executed[kind], counts[kind]);
}

void on_call(uint64_t, unsigned cpu, int64_t number, uint64_t mark, uint64_t descriptor, uint64_t, uint64_t, uint64_t,
             uint64_t, uint64_t, uint64_t) {
  if (number != ci_prof::kMarkCall) return;
  uint64_t counts[kKinds];
  for (int kind = 0; kind < kKinds; ++kind) {
    if (mark == ci_prof::kStartCounting) qemu_plugin_u64_set(executed[kind], cpu, 0);
    counts[kind] = qemu_plugin_u64_get(executed[kind], cpu);
  }
  const ssize_t size = mark == ci_prof::kReportKinds ? sizeof counts : mark == ci_prof::kReportCount ? sizeof *counts : 0;
  // In user mode, the guest's descriptors are QEMU's own.
  if (size && write(static_cast<int>(descriptor), counts, size) != size) std::abort();
}

}  // namespace

extern "C" int qemu_plugin_install(uint64_t id, const void*, int, char**) {
  void* scoreboard = qemu_plugin_scoreboard_new(kKinds * sizeof(uint64_t));
  for (size_t kind = 0; kind < kKinds; ++kind) executed[kind] = {scoreboard, kind * sizeof(uint64_t)};
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(id, on_call);
  return 0;
}
