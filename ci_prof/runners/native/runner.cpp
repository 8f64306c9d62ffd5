// Loads one model, and then runs it whenever the conductor asks.
//
//   runner [the flags of options.h] [--trace FILE [--most-memory BYTES]] [--growth FILE]
//
// Every reply is one line of comma-separated integers. The first two come unasked: the load time, and the time of
// the first inference. Then, from standard input:
//
//   turn SETTLE_COUNT SETTLE_NS KEEP_COUNT KEEP_NS
//            discards inferences until the first two figures are reached, keeps them until the others are, and replies
//            the times of those
//   finish   writes the trace or how its memory grows, replies the peak memory before that in bytes, and ends
//
// With --calls it needs no conductor, and does what calls.h describes. `runner --gpus` does what gpus.h describes.

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <ctime>

#include <sys/resource.h>
#include <unistd.h>

#include "calls.h"
#include "footprint.h"
#include "gpus.h"
#include "workload.h"

namespace ci_prof {
namespace {

void reply(FILE* replies, const std::vector<uint64_t>& numbers) {
  for (size_t i = 0; i < numbers.size(); ++i) std::fprintf(replies, "%s%" PRIu64, i ? "," : "", numbers[i]);
  std::fputc('\n', replies);
  std::fflush(replies);
}

uint64_t cpu_ns() {
  timespec spent{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &spent);
  return spent.tv_sec * 1'000'000'000ULL + spent.tv_nsec;
}

// The time of an inference, less that for which another process had the core.
//
// That is known only if the runner never waited of its own accord. It then ran whenever it was let, so the processor
// time of all its threads is what the inference would have taken. A model that sleeps or blocks keeps its whole time.
uint64_t infer_undisturbed(Workload& workload) {
  workload.prepare();
  rusage before, after;
  getrusage(RUSAGE_SELF, &before);
  const uint64_t start_ns = cpu_ns(), wall_ns = workload.infer(), busy_ns = cpu_ns() - start_ns;
  getrusage(RUSAGE_SELF, &after);
  const bool only_displaced = after.ru_nivcsw > before.ru_nivcsw && after.ru_nvcsw == before.ru_nvcsw;
  return only_displaced && busy_ns > 0 ? std::min(wall_ns, busy_ns) : wall_ns;
}

// What the readings around an undisturbed inference take: a few microseconds.
uint64_t readings_ns() {
  uint64_t least_ns = UINT64_MAX;
  for (int attempt = 0; attempt < 8; ++attempt) {
    rusage usage;
    const uint64_t start_ns = now_ns();
    getrusage(RUSAGE_SELF, &usage);
    cpu_ns();
    least_ns = std::min(least_ns, now_ns() - start_ns);
  }
  return 2 * least_ns;
}

// The span is a sum of inference times, so it leaves out the copying of inputs. An inference that is quicker than its
// readings counts for their time, or a tiny model would outlast the span many times over.
void repeat(Workload& workload, bool one_thread, uint64_t count, uint64_t span_ns, std::vector<uint64_t>& times) {
  static const uint64_t least_ns = one_thread ? readings_ns() : 0;
  times.clear();
  for (uint64_t spent = 0; times.size() < count || spent < span_ns; spent += std::max(times.back(), least_ns))
    times.push_back(one_thread ? infer_undisturbed(workload) : workload.infer());
}

int serve(int argc, char** argv) {
  std::string trace, growth;
  Calls calls;
  const Options options(argc, argv, [&](const std::string& flag, const char* value) {
    if (flag == "--trace") trace = value;
    else if (flag == "--growth") growth = value;
    else if (flag == "--most-memory") keep_trace_within(std::strtoull(value, nullptr, 10));
    else if (flag == "--calls") calls.path = value;
    else if (flag == "--patience") calls.patience_s = std::strtoul(value, nullptr, 10);
    else if (flag == "--seconds") calls.most_s = std::strtod(value, nullptr);
    else if (flag == "--layers") calls.layers = true;
    else return false;
    return true;
  });
  // Kernels may print, so replies get the real standard output to themselves.
  FILE* replies = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  if (!calls.path.empty()) {
    calls.make(options, replies);
    _exit(0);
  }

  Workload& workload = *make_workload(options, !trace.empty()).release();
  const uint64_t load_ns = workload.load();
  options.confirm_level();
  reply(replies, {load_ns});

  workload.bind_inputs();
  workload.pause_trace(true);
  const uint64_t first_ns = workload.infer();
  if (!options.outputs.empty()) workload.write_outputs(options.outputs);
  reply(replies, {first_ns});

  std::vector<uint64_t> times;
  char line[128];
  while (std::fgets(line, sizeof line, stdin)) {
    uint64_t settle_count, settle_ns, keep_count, keep_ns;
    if (std::sscanf(line, "turn %" SCNu64 " %" SCNu64 " %" SCNu64 " %" SCNu64, &settle_count, &settle_ns, &keep_count,
                    &keep_ns) == 4) {
      workload.pause_trace(true);
      repeat(workload, options.threads == 1, settle_count, settle_ns, times);
      workload.pause_trace(false);
      repeat(workload, options.threads == 1, keep_count, keep_ns, times);
      reply(replies, times);
    } else if (std::strcmp(line, "finish\n") == 0) {
      if (!trace.empty()) workload.write_trace(trace);
      const uint64_t peak_bytes = peak_memory_bytes();
      if (!growth.empty()) write_growth(workload, growth);
      reply(replies, {peak_bytes});
      _exit(0);  // Freeing a large model takes time, and nobody needs it done.
    } else {
      fail(std::string("unknown command: ") + line);
    }
  }
  return 1;
}

}  // namespace
}  // namespace ci_prof

int main(int argc, char** argv) {
  const bool lists_gpus = argc == 2 && std::strcmp(argv[1], "--gpus") == 0;
  return lists_gpus ? ci_prof::list_gpus() : ci_prof::serve(argc, argv);
}
