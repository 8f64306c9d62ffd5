// The flags that the runner and the observer share:
//
//   --model FILE --method NAME --threads N [--isa LEVEL] [--cpus N,...] [--data FILE]... [--input SPEC]...
//   [--setting KEY=VALUE]... [--script FILE] [--outputs PREFIX]
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include <sched.h>

#include "isa.h"
#include "support.h"

namespace ci_prof {

struct Options {
  std::string model, method = "forward", isa, cpus, outputs, script;
  std::vector<std::string> data_files, inputs, settings;
  uint32_t threads = 1;

  // `own` is given every other flag with its value, and returns whether it knows it.
  template <typename Own>
  Options(int argc, char** argv, Own own) {
    for (int i = 1; i < argc; i += 2) {
      const std::string flag = argv[i];
      if (i + 1 == argc) fail(flag + " needs a value");
      const char* value = argv[i + 1];
      if (flag == "--model") model = value;
      else if (flag == "--method") method = value;
      else if (flag == "--threads") threads = std::strtoul(value, nullptr, 10);
      else if (flag == "--isa") isa = value;
      else if (flag == "--cpus") cpus = value;
      else if (flag == "--data") data_files.push_back(value);
      else if (flag == "--input") inputs.push_back(value);
      else if (flag == "--setting") settings.push_back(value);
      else if (flag == "--script") script = value;
      else if (flag == "--outputs") outputs = value;
      else if (!own(flag, value)) fail("unknown flag " + flag);
    }
  }

  void claim_processor() const {
    if (!isa.empty() && !runs_at_level(isa.c_str())) fail("this CPU cannot run at the ISA level " + isa);
    if (!cpus.empty() && !pin()) fail("cannot run on all of the cores " + cpus);
  }

 private:
  // Before the thread pool starts, which inherits it. The system drops cores that it will not give, without a word.
  bool pin() const {
#ifdef __linux__
    cpu_set_t wanted, given;
    CPU_ZERO(&wanted);
    for (char* at = const_cast<char*>(cpus.c_str()); *at; at += *at != 0) {
      const unsigned long cpu = std::strtoul(at, &at, 10);
      if (cpu >= CPU_SETSIZE) return false;
      CPU_SET(cpu, &wanted);
    }
    // Some phones park an idle core, and bring it back under load. Asking again and again is such a load.
    for (const uint64_t end = now_ns() + 500'000'000; now_ns() < end;) {
      if (sched_setaffinity(0, sizeof wanted, &wanted) == 0 && sched_getaffinity(0, sizeof given, &given) == 0 &&
          CPU_EQUAL(&wanted, &given))
        return true;
    }
#endif
    return false;
  }
};

}  // namespace ci_prof
