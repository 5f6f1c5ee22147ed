// The model of mbarriers. A copy's bytes count as it is issued, and land when a thread has waited for the
// phase.
//
// Whatever the schedule, it finds an arrival that could count in another phase and a wait that could see one.
#pragma once

#include "emulator/nvidia/flights.h"

namespace safecuda::emulator::nvidia {

class Mbarriers {
 public:
  explicit Mbarriers(Chip& chip) : chip_(chip) {}

  void init(const Step& step);
  void fence_inits(const Step& step);
  void expect_bytes(const Step& step);
  void arrive(const Step& step, Block* target);  // Null after a fault.
  void arrive_after(const Step& step, Flights& copies);
  bool wait(const Step& step);  // False if the thread sleeps.

  // Counts a load into that block, and gives the stream that it finishes in.
  std::optional<Agent> count_load(const Step& step, Block& target, Flight flight, int64_t bytes);

  void exit(const Block& block, const Times& seen);

 private:
  struct Use {
    Time time = 0;
    const ir::Op* op = nullptr;
  };
  using Uses = std::map<Agent, Use>;  // The last of each thread.

  struct Barrier {
    Block* block = nullptr;
    std::string name{};
    Agent stream = 0;
    Agent maker = 0;
    Time made = 0;
    Time fenced = 0;
    int count = 0;
    bool is_reached_by_peers = false;

    int pending = count;
    int64_t bytes = 0;  // Expected, less issued.
    int64_t phases = 0;
    std::array<Time, 2> ends{};  // Of the last phase, and of the one before.
    Signal arrivals{};
    Signal causes{};  // What precedes the copies that it counts, which they do not publish.
    Signal ended{};
    Condition next_end{};

    Flights loads{};
    std::vector<std::pair<Flights*, Time>> copies{};  // Those that arrivals have waited for.
    Uses users{};
    Uses due{};  // Waits and expectations, which must precede the end of the current phase.
  };

  Barrier* find(const Step& step, Block& block);
  Barrier* find_to_change(const Step& step, Block& block);
  void test_init_fence(const Step& step, const Barrier& barrier);
  bool test_knows_end(const Step& step, const Barrier& barrier, int back);
  void add_bytes(const Step& step, Barrier& barrier, int64_t bytes);
  void note_cause(const Step& step, Barrier& barrier);
  void count_arrival(const Step& step, Barrier& barrier);
  void end_phase_if_done(Barrier& barrier);
  void land(Barrier& barrier);
  bool covers(const Barrier& barrier, const Times& seen, Agent thread, Time time) const;

  Chip& chip_;
  std::map<int64_t, std::map<int64_t, Barrier>> barriers_;  // By block and address.
};

}  // namespace safecuda::emulator::nvidia
