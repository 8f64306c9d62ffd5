// How the observer, inside QEMU, talks to the plugin that counts its instructions.
//
// It calls getpid with one of these as the first argument, which the kernel ignores and the plugin sees.
#pragma once

#include <cstdint>

namespace ci_prof {

constexpr int64_t kMarkCall = 172;  // getpid on aarch64
constexpr uint64_t kStartCounting = 0x63695f70726f6601;
// The plugin writes the count since the start, as 8 bytes, to the file descriptor in the second argument.
constexpr uint64_t kReportCount = 0x63695f70726f6602;
// The same with three counts: all instructions, those that SME has, and those that only SME2 has.
constexpr uint64_t kReportKinds = 0x63695f70726f6603;

}  // namespace ci_prof
