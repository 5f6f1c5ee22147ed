// The soundness fuzzer's command. It exits with 1 if it finds something, and with 2 if it tested too little.
#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>

#include "base/io/files.h"
#include "checker/logic/axioms/axioms.h"
#include "tests/soundness/trial.h"

namespace safecuda::soundness {
namespace {

constexpr int kKeptBytes = 32 << 20;

struct Campaign {
  std::string source;
  std::vector<std::filesystem::path> paths;
  uint64_t first = 0;
  uint64_t count = 100;
  int most_statements = 4;
  int jobs = 1;
  int seconds = 0;
  int most_findings = 10;
  bool shrinks = false;
  bool prints = false;
  std::filesystem::path folder;
  TrialSettings trial;
  Subject subject = Subject::Threads;
  double least_accepted = 0;
  int most_compared = 0;
  int least_replayed = 0;
  bool needs_every_axiom = false;
};

struct Totals {
  std::array<int, 3> verdicts{};
  int launches = 0;
  int compared_kernels = 0;
  int audited_kernels = 0;
  int64_t claims = 0;
  std::set<std::string_view> axioms;
  int gpu_kernels = 0;
  int gpu_launches = 0;
  int examples_replayed = 0;
  int findings = 0;

  int of(Verdict verdict) const { return verdicts.at(static_cast<size_t>(verdict)); }
  int programs() const { return verdicts[0] + verdicts[1] + verdicts[2]; }
};

void print_totals(const Totals& totals) {
  fmt::print(
      "{} programs: {} accepted, {} rejected, {} malformed; {} launches; {} kernels compared after lowering; "
      "{} kernels compared with a GPU, in {} launches; {} claims of the checker tested, in {} kernels; "
      "{} examples replayed; {} findings\n",
      totals.programs(), totals.of(Verdict::Accepted), totals.of(Verdict::Rejected),
      totals.of(Verdict::Malformed), totals.launches, totals.compared_kernels, totals.gpu_kernels,
      totals.gpu_launches, totals.claims, totals.audited_kernels, totals.examples_replayed, totals.findings);
}

// A signal handler can reach nothing else.
thread_local std::array<char, 64> last_words{};

void say_last_words(int signal) {
  [[maybe_unused]] const ssize_t written =
      write(STDOUT_FILENO, last_words.data(), std::strlen(last_words.data()));
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

class Fuzzer {
 public:
  explicit Fuzzer(const Campaign& campaign)
      : campaign_(campaign), next_(campaign.first), end_(campaign.first + campaign.count) {
    for (const auto& path : campaign.paths)
      std::ranges::move(read_specimens(path), std::back_inserter(files_));
    if (campaign.source == "mutate")
      std::erase_if(files_, [](const Specimen& file) { return file.mentions("// <- "); });
    if (campaign.source == "files") end_ = campaign.first + files_.size();
    if (campaign.source != "generate" && files_.empty())
      throw std::runtime_error("name some .scu files or folders");
  }

  Totals run() {
    const auto work = [this] {
      for (uint64_t seed = next_++; seed < end_ && !is_over(); seed = next_++) try_seed(seed);
    };
    std::vector<std::jthread> workers;
    for (int job = 1; job < campaign_.jobs; job++) workers.emplace_back(work);
    work();
    workers.clear();
    return totals_;
  }

 private:
  bool is_over() {
    const std::scoped_lock lock(mutex_);
    const auto elapsed = std::chrono::steady_clock::now() - start_;
    return totals_.findings >= campaign_.most_findings ||
           (campaign_.most_compared > 0 && totals_.gpu_kernels >= campaign_.most_compared) ||
           (campaign_.seconds > 0 && elapsed > std::chrono::seconds(campaign_.seconds));
  }

  Specimen specimen_of(uint64_t seed) const {
    if (campaign_.source == "generate") return generate(seed, campaign_.most_statements, campaign_.subject);
    return campaign_.source == "mutate" ? mutate(files_, seed) : files_[seed - campaign_.first];
  }

  // The process's end is all that stops a kernel, and an orderly one would wait for it.
  [[noreturn]] void give_up(uint64_t seed) {
    const std::scoped_lock lock(mutex_);
    fmt::print("GPU hangs: seed {}\n", seed);
    print_totals(totals_);
    std::fflush(stdout);
    _exit(1);
  }

  void try_seed(uint64_t seed) {
    *fmt::format_to(last_words.data(), "killed by a signal: seed {}\n", seed) = '\0';
    Specimen specimen = specimen_of(seed);
    if (campaign_.prints) fmt::print("{}\n", specimen.text);
    std::fflush(stdout);
    TrialSettings settings = campaign_.trial;
    settings.on_gpu_hang = [this, seed] { give_up(seed); };
    Trial trial = try_specimen(specimen, seed, settings);
    if (trial.finding && campaign_.shrinks) {
      specimen = shrink(specimen, seed, settings);
      trial.finding = try_specimen(specimen, seed, settings).finding;
    }
    const std::scoped_lock lock(mutex_);
    totals_.verdicts.at(static_cast<size_t>(trial.verdict))++;
    totals_.launches += trial.launches;
    totals_.compared_kernels += trial.compared_launches > 0 ? 1 : 0;
    totals_.audited_kernels += trial.claims > 0 ? 1 : 0;
    totals_.claims += trial.claims;
    totals_.axioms.merge(trial.axioms);
    totals_.gpu_kernels += trial.gpu_launches > 0 ? 1 : 0;
    totals_.gpu_launches += trial.gpu_launches;
    totals_.examples_replayed += trial.examples_replayed;
    if (campaign_.prints) fmt::print("{}", trial.diagnostics);
    if (!trial.finding) return;
    totals_.findings++;
    fmt::print("{}: seed {}\n{}\n\n", trial.finding->kind, seed, trial.finding->details);
    if (!campaign_.folder.empty())
      write_file(campaign_.folder / fmt::format("{}_{}.scu", campaign_.source, seed), specimen.text);
  }

  const Campaign& campaign_;
  std::vector<Specimen> files_;
  std::atomic<uint64_t> next_;
  uint64_t end_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  Totals totals_;
};

void add_options(CLI::App& app, Campaign& campaign) {
  app.add_option("source", campaign.source,
                 "Generate kernels, mutate the files, or take the files as they are")
      ->required()
      ->check(CLI::IsMember({"generate", "mutate", "files"}));
  app.add_option("paths", campaign.paths, "Files and folders of .scu files")->check(CLI::ExistingPath);
  app.add_option("--first", campaign.first, "The first seed");
  app.add_option("--count", campaign.count, "How many seeds");
  app.add_option("--statements", campaign.most_statements, "The most in a generated kernel")
      ->check(CLI::Range(2, 1000));
  CLI::App& subjects = *app.add_option_group("subject", "What to generate, if not some of everything");
  subjects.require_option(0, 1);
  const auto add_subject = [&](const std::string& flag, Subject subject, const std::string& help) {
    subjects.add_flag_callback(flag, [&campaign, subject] { campaign.subject = subject; }, help);
  };
  add_subject("--latches", Subject::Latches, "Kernels whose groups hand data over through latches");
  add_subject("--tiles", Subject::Tiles, "Kernels that all have tiles");
  add_subject("--pipelines", Subject::Pipelines, "Kernels with pipelines and teams");
  add_subject("--floats", Subject::Floats, "Float arithmetic, whose bits every device must agree on");
  add_subject("--flat", Subject::Flat, "Kernels that put coordinates together in flat indices");
  add_subject("--short", Subject::Short, "Host functions, and kernels of one twin, edge or carried value");
  add_subject("--data", Subject::Data, "Kernels that write where their data says");
  app.add_option("--jobs", campaign.jobs, "How many threads")->check(CLI::PositiveNumber);
  app.add_option("--seconds", campaign.seconds, "Start no seed after this long");
  app.add_option("--findings", campaign.most_findings, "Stop after this many");
  app.add_option("--sizes", campaign.trial.sizes, "The launches of each accepted kernel");
  app.add_flag("--form", campaign.trial.only_form,
               "Stop after the front end, to see that programs are well formed");
  app.add_flag("--gpu", campaign.trial.on_gpu, "Compare each launch of a generated kernel with a GPU's");
  app.add_option("--ptxas", campaign.trial.assembler,
                 "Assemble with this, in each job, and not in the driver")
      ->check(CLI::ExistingFile)
      ->needs("--gpu");
  app.add_option("--compared", campaign.most_compared, "Stop once this many kernels were compared on a GPU")
      ->needs("--gpu");
  app.add_option("--audit", campaign.trial.audit_period, "Test the axioms on one seed in so many; 0 for none")
      ->check(CLI::NonNegativeNumber);
  app.add_flag("--every-axiom", campaign.needs_every_axiom, "Each axiom of the registry must be tested");
  app.add_flag("--examples", campaign.trial.examples, "Replay the examples in errors");
  app.add_flag("--rejections", campaign.trial.rejections, "Report right kernels that are rejected");
  app.add_flag("--shrink", campaign.shrinks, "Shrink each program that has a finding");
  app.add_flag("--print", campaign.prints, "Print each program, and its errors");
  app.add_option("--save", campaign.folder, "A folder for the programs that have findings")
      ->check(CLI::ExistingDirectory);
  app.add_option("--least-accepted", campaign.least_accepted, "The fraction that must be accepted");
  app.add_option("--least-replayed", campaign.least_replayed, "The examples that must be replayed");
}

int fuzz(const Campaign& campaign) {
  if (campaign.trial.on_gpu && campaign.source != "generate") {
    throw std::runtime_error("--gpu compares bits, so it takes only generated kernels");
  }
  // No kernel comes twice, so the driver's cache would only cost a lock and a file for each.
  setenv("CUDA_CACHE_DISABLE", "1", 0);
  // Each kernel's solver takes and frees megabytes, which would otherwise be new pages every time.
  mallopt(M_MMAP_THRESHOLD, kKeptBytes);
  mallopt(M_TRIM_THRESHOLD, 8 * kKeptBytes);
  const Totals totals = Fuzzer(campaign).run();
  print_totals(totals);
  if (totals.findings > 0) return 1;
  for (const checker::Axiom& axiom : checker::axioms()) {
    if (!campaign.needs_every_axiom || totals.axioms.contains(axiom.name)) continue;
    fmt::print("no run tested the axiom `{}`\n", axiom.name);
    return 2;
  }
  const bool tested_enough = totals.of(Verdict::Accepted) >= campaign.least_accepted * totals.programs() &&
                             totals.gpu_kernels >= campaign.most_compared &&
                             totals.examples_replayed >= campaign.least_replayed;
  return tested_enough ? 0 : 2;
}

}  // namespace
}  // namespace safecuda::soundness

int main(int argc, char** argv) try {
  using namespace safecuda::soundness;
  CLI::App app("Looks for programs that the checker accepts and that fault when they run.");
  Campaign campaign;
  add_options(app, campaign);
  CLI11_PARSE(app, argc, argv);
  for (const int signal : {SIGSEGV, SIGABRT, SIGFPE, SIGILL, SIGBUS, SIGTERM})
    std::signal(signal, say_last_words);
  return fuzz(campaign);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 2;
}
