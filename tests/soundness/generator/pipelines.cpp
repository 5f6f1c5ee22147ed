// Kernels with pipelines. One schedule is drawn for all the groups, in an order in which no turn has to wait,
// and each group gets its part of it in loops of its own style. A slip then changes one group's part.
#include <algorithm>

#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {
namespace {

constexpr int kSlotSize = 64;

void append(Scripts& scripts, const Scripts& more) {
  for (size_t member = 0; member < scripts.size(); member++) scripts[member] += more[member];
}

Text block_of(const Text& head, const Text& body) { return spell("{} {{\n{}}}\n", head, body); }

}  // namespace

Text Generator::fill_slot(const Schedule& schedule, const Text& slot) {
  const Text row = dice_.among<Text>(
      {"1", "__blockId % 8", schedule.counters.empty() ? "m" : dice_.among(schedule.counters)});
  Text code;
  switch (dice_.below(5)) {
    case 0: code = spell("copy({}.v, data, {}, {});\n", slot, row, dice_.among({0, 0, 4, -3})); break;
    case 1:
      code = spell(
          "for (int h = 0; h < 2; h++) {{\nint part[32] <> {}.v[h * {}];\ncopy(part, data, {}, h);\n}}\n",
          slot, slip() ? 31 : 32, row);
      break;
    case 2: code = spell("store({}.v, 0, load<{}>(data, {}, 0) + 1);\n", slot, kSlotSize, row); break;
    default:
      code = spell("for (int i = rank(thread); i < {}; i += {}) {}.v[i] = x++;\n", kSlotSize,
                   unless_slip("size(thread)", {"1", "max(size(thread) - 1, 1)"}), slot);
  }
  const Text order = auto_sync_ ? "" : unless_slip("sync();\n", {""});
  if (dice_.one_in(5)) code += order + spell("x += {}.v[(rank(thread) + 1) % {}];\n", slot, kSlotSize);
  if (slip()) code += "atomic_store(&side[0], x);\nx += side[1];\n";
  return code;
}

Text Generator::read_slot(const Text& slot) {
  const Text code = dice_.one_in(6) ? spell("x += sum(load<{}>({}.v, 0));\n", kSlotSize, slot)
                                    : spell("x = x * 3 + {}.v[(rank(thread) * 3 + {}) % {}];\n", slot,
                                            dice_.below(9), kSlotSize);
  return code + (slip() ? dice_.among({"x += side[0];\n", "atomic_store(&side[1], x);\n"}) : "");
}

Scripts Generator::produce(const Schedule& schedule, const Ring& ring) {
  Scripts scripts(schedule.members);
  const Text slot = fresh("slot");
  scripts[ring.producer] =
      block_of(spell("{}produce({}) {}", slip() ? "if (rank(thread) == 0) " : "", ring.name, slot),
               fill_slot(schedule, slot));
  return scripts;
}

// The consumers hold their slots while they do their parts of `inside`.
Scripts Generator::consume(const Ring& ring, Scripts inside) {
  for (const int member : ring.consumers) {
    const Text slot = fresh("slot");
    inside[member] = block_of(spell("consume({}) {}", ring.name, slot), inside[member] + read_slot(slot));
  }
  return inside;
}

Scripts Generator::guarded(const Text& condition, Scripts body) {
  for (Text& part : body) {
    if (part.empty()) continue;
    const Text test =
        unless_slip(condition, {"true", condition + " && n != 4", condition + " || m == 2",
                                condition + " && __blockId % 2 == 0", condition + " && __threadId < 32"});
    part = block_of(spell("if ({})", test), part);
  }
  return body;
}

Text Generator::counted_loop(const Text& counter, const Text& first, const Text& end, const Text& body) {
  const Text bound =
      unless_slip(end, {end + " + 1", end + " - 1", spell("min({}, {})", end, dice_.among({3, 6})),
                        spell("max({}, 1)", end), end + " + __blockId % 2", end + " + __threadId / 32 % 2"});
  const auto plain = [&](const Text& from, const Text& to) {
    return block_of(spell("for (int {0} = {1}; {0} < {2}; {0}++)", counter, from, to), body);
  };
  const bool jumps = body.find("break;") != Text::npos || body.find("continue;") != Text::npos;
  const Text own = fresh("i");
  switch (jumps ? 0 : dice_.below(12)) {
    case 1:
      return block_of(unless_slip(spell("if ({} < {})", first, bound), {""}),
                      spell("const int {} = {};\n{}", counter, first, body)) +
             plain(first + " + 1", bound);
    case 2: {
      const Text middle = spell("max({}, min({}, {}))", first, bound, dice_.among({"2", "n"}));
      return plain(first, middle) + plain(unless_slip(middle, {middle + " + 1"}), bound);
    }
    case 3:
      return block_of(
          "", spell("int {} = {};\n", counter, first) +
                  block_of(spell("while ({} < {})", counter, bound), spell("{}{}++;\n", body, counter)));
    case 4:
      return block_of(spell("for (long {0} = ({1}) * 4L; {0} < ({2}) * 4L - {3}; {0} += 4)", own, first,
                            bound, slip() ? 4 : dice_.below(4)),
                      spell("const int {} = {} / 4;\n{}", counter, own, body));
    case 5:
      return block_of(spell("for (int {0} = {1};; {0}++)", counter, first),
                      spell("if ({} {} {}) break;\n{}", counter, unless_slip(">=", {">"}), bound, body));
    case 6:
      return block_of(spell("for (int {0} = {1}; {0} < 5000 && {0} < {2}; {0}++)", counter, first, bound),
                      body);
    default: return plain(first, bound);
  }
}

Scripts Generator::repeated(const Text& counter, const Text& first, const Text& end, Scripts body) {
  for (Text& part : body) {
    if (!part.empty()) part = counted_loop(counter, first, end, part);
  }
  return body;
}

Text Generator::trips_in(const Schedule& schedule) {
  if (schedule.counters.empty() || dice_.one_in(2))
    return dice_.among({"m", "m", "n", "3", "ceil_div(n, 2)", "(key[1] & 3)", "min(m, n)"});
  return spell(dice_.among({"({0} + 1)", "(m - {0})", "({0} % 3)", "(key[{0} & 7] & 3)", "({0} / 2 + n)"}),
               dice_.among(schedule.counters));
}

Text Generator::condition_in(const Schedule& schedule) {
  if (schedule.counters.empty()) return dice_.among({"m > 2", "n != 1", "key[2] == 1"});
  return spell(dice_.among({"{0} % 2 == 0", "{0} % 3 != 1", "{0} == 1", "{0} + 1 < m", "{0} >= n",
                            "2 * {0} < n", "key[{0} & 7] > 0"}),
               dice_.among(schedule.counters));
}

Scripts Generator::prefetch(Schedule schedule, const Ring& ring) {
  const Text steps = trips_in(schedule);
  const bool consumes_first = dice_.one_in(2);
  const int ahead = dice_.between(consumes_first ? 1 : 0, ring.depth - (consumes_first ? 0 : 1)) +
                    (slip() ? ring.depth : 0);
  const Text s = fresh("s");
  schedule.counters.push_back(s);
  Scripts scripts = repeated(s, "0", spell("min({}, {})", ahead, steps), produce(schedule, ring));
  Scripts step = guarded(spell("{} + {} < {}", s, about(ahead), steps), produce(schedule, ring));
  Scripts taken = consume(ring, Scripts(schedule.members));
  if (consumes_first) std::swap(step, taken);
  append(step, taken);
  append(scripts, repeated(s, "0", steps, step));
  return scripts;
}

// As in attention, the second ring is consumed a step after the first.
Scripts Generator::one_step_apart(Schedule schedule, const Ring& keys, const Ring& values) {
  const Text steps = spell("max({}, {})", trips_in(schedule), slip() ? 0 : 1);
  const Text s = fresh("s");
  const Scripts nothing(schedule.members);
  Scripts scripts = produce(schedule, keys);
  append(scripts, consume(keys, nothing));
  Scripts last = produce(schedule, values);
  append(last, consume(values, nothing));
  schedule.counters.push_back(s);
  Scripts step = produce(schedule, values);
  append(step, produce(schedule, keys));
  append(step, consume(keys, nothing));
  append(step, consume(values, nothing));
  append(scripts, repeated(s, "1", steps, step));
  append(scripts, last);
  return scripts;
}

// Loops whose step is a parameter. Where that is 0 they are skipped for others, or else they never end.
Scripts Generator::by_step(Schedule schedule) {
  const Text step = dice_.among({"p", "p % 2", "p % 3"});
  const Text test = dice_.one_in(12) ? "true" : step + " > 0";
  const Text end = trips_in(schedule);
  const Text s = fresh("s");
  schedule.counters.push_back(s);
  const Scripts otherwise = schedule_steps(schedule);
  Scripts scripts = schedule_steps(schedule);
  const int most = dice_.between(2, 4);
  for (size_t member = 0; member < scripts.size(); member++) {
    if (scripts[member].empty() && otherwise[member].empty()) continue;
    const Text head = spell("for (int {0} = 0; {0} < {1} && {0} < {2}; {0} += {3})", s, about(most), end,
                            unless_slip(step, {"1", step + " + 1"}));
    const Text other_head =
        spell("for (int {0} = 0; {0} < {1} && {0} < {2}; {0}++)", s, slip() ? most + 1 : 50, end);
    scripts[member] = block_of(spell("if ({})", test), block_of(head, scripts[member])) +
                      block_of("else", block_of(other_head, otherwise[member]));
  }
  return scripts;
}

// Work items of different lengths. A group that slips takes as many of them, but from the second on.
Scripts Generator::uneven_items(Schedule schedule, const Ring& ring) {
  const Text item = fresh("s");
  const Text steps = spell(dice_.among({"({0} + 1)", "(key[{0} & 7] & 3)", "({0} / 2 + n)"}), item);
  schedule.counters.push_back(item);
  Scripts scripts = produce(schedule, ring);
  append(scripts, consume(ring, Scripts(schedule.members)));
  for (Text& part : scripts) {
    if (part.empty()) continue;
    part = block_of(spell("for (int {0} = 0; {0} < {1}; {0}++)", fresh("s"), steps), part);
    part = slip() ? block_of(spell("for (int {0} = 1; {0} < m + 1; {0}++)", item), part)
                  : counted_loop(item, "0", "m", part);
  }
  return scripts;
}

Scripts Generator::schedule_step(Schedule schedule) {
  const bool may_nest = --statements_left_ > 0;
  std::swap(schedule.rings[dice_.below(std::ssize(schedule.rings))], schedule.rings.back());
  const Ring ring = schedule.rings.back();
  const int choice = dice_.below(may_nest ? 11 : 4);
  if (choice == 0) return prefetch(schedule, ring);
  if (choice == 1 && schedule.rings.size() > 1) return one_step_apart(schedule, schedule.rings[0], ring);
  if (choice == 2 && schedule.counters.size() < 2) return uneven_items(schedule, ring);
  if (choice == 4) return guarded(condition_in(schedule), schedule_steps(schedule));
  if (choice == 10 && schedule.counters.size() < 3) return by_step(schedule);
  if (choice > 5 && schedule.counters.size() < 3) {
    const Text trips = trips_in(schedule);
    schedule.counters.push_back(fresh("s"));
    Scripts body = schedule_steps(schedule);
    if (dice_.one_in(3)) {
      Scripts jump = body;
      const Text word = dice_.among({"break;\n", "continue;\n"});
      for (Text& part : jump) part = part.empty() ? "" : word;
      jump = guarded(condition_in(schedule), jump);
      if (dice_.one_in(2)) std::swap(jump, body);
      if (slip()) std::swap(jump[0], body[0]);
      append(body, jump);
    }
    return repeated(schedule.counters.back(), "0", trips, body);
  }
  // A burst fills the ring before anything is taken from it.
  const int burst = slip() ? ring.depth + 1 : dice_.one_in(4) ? ring.depth : 1;
  Scripts scripts(schedule.members);
  for (int i = 0; i < burst; i++) append(scripts, produce(schedule, ring));
  schedule.rings.pop_back();
  const bool holds = choice == 5 && !schedule.rings.empty();
  append(scripts, consume(ring, holds ? schedule_steps(schedule) : Scripts(schedule.members)));
  for (int i = 1; i < burst; i++) append(scripts, consume(ring, Scripts(schedule.members)));
  return scripts;
}

Scripts Generator::schedule_steps(const Schedule& schedule) {
  Scripts scripts = schedule_step(schedule);
  while (statements_left_ > 0 && !dice_.one_in(3)) {
    Scripts next = schedule_step(schedule);
    const int member = dice_.below(schedule.members);
    if (slip() || (is_wild_ && dice_.one_in(2))) std::swap(scripts[member], next[member]);
    append(scripts, next);
  }
  return scripts;
}

Schedule Generator::choose_rings() {
  Schedule schedule{dice_.among({1, 2, 2, 2, 3, 3})};
  for (int count = dice_.between(1, 3); count > 0; count--) {
    Ring& ring = schedule.rings.emplace_back(Ring{fresh("ring"), dice_.between(1, 3)});
    ring.producer = dice_.one_in(3) ? dice_.below(schedule.members) : 0;
    for (int member = 0; member < schedule.members; member++) {
      if (dice_.one_in(member == ring.producer ? 8 : 2)) ring.consumers.push_back(member);
    }
    if (ring.consumers.empty()) ring.consumers = {(ring.producer + 1) % schedule.members};
  }
  return schedule;
}

// The `at` statements and the invokes, for a parent of `threads_`, which this sets.
Text Generator::team_of(const Schedule& schedule, const Scripts& scripts) {
  const bool moves_registers = schedule.members > 1 && dice_.one_in(12);
  threads_ = 0;
  Text pattern;
  std::vector<Text> invokes;
  for (int member = 0; member < schedule.members; member++) {
    const int size = moves_registers ? 128 : dice_.among({2, 8, 32, 32, 32, 64});
    threads_ += size;
    pattern += spell("at(thread:{}) g{}{};\n", size, member,
                     moves_registers ? spell(" @ {{REGS: {}}}", member == 0 ? 40 : 200) : "");
    const bool produces = std::ranges::count(schedule.rings, member, &Ring::producer) > 0;
    Text code = scripts[member];
    if (dice_.one_in(4)) {
      if (!produces && slip()) code = block_of(spell("if (__threadId < {})", threads_ - size / 2), code);
      code = produces && !slip()
                 ? spell("at(thread:{0}) some;\nat(thread:{0}) idle;\n", size / 2) +
                       block_of("invoke(some)", code)
                 : block_of(spell("invoke(thread:{})", size / dice_.among({2, 2, size})), code);
    }
    invokes.insert(invokes.begin() + dice_.below(member + 1), block_of(spell("invoke(g{})", member), code));
  }
  if (schedule.members == 1 && dice_.one_in(2)) return scripts[0];
  for (const Text& invoke : invokes) pattern += invoke + (slip() ? "sync();\n" : "");
  return pattern;
}

// Shared memory that the rings may reuse.
Text Generator::neighbour_of_rings() {
  if (!dice_.one_in(3)) return "";
  return block_of(
      "", spell("SHARED int cells[{0}];\ncells[rank(thread)] = x;\n{1}x += cells[{0} - 1 - rank(thread)];\n",
                threads_, auto_sync_ ? "" : "sync();\n"));
}

Specimen Generator::pipeline_kernel(int most_statements) {
  if (dice_.one_in(6)) return counting_kernel();
  auto_sync_ = !dice_.one_in(4);
  statements_left_ = dice_.between(1, most_statements);
  // Then the counts agree, but turns change places and rings may be short.
  is_wild_ = dice_.one_in(3);
  Schedule schedule = choose_rings();
  const bool has_cluster = dice_.one_in(5);
  const int rounds = dice_.below(5);
  if (rounds < 2) schedule.counters = {"round"};
  Text code = team_of(schedule, schedule_steps(schedule));
  const Text each_round = "for (int round = 0; round < min(n, 3); round++)";
  if (rounds == 0) code = block_of(each_round, code + "sync();\n");
  for (const Ring& ring : schedule.rings)
    code = spell("SHARED {}pipeline<Stage, {}> {};\n", has_cluster && !dice_.one_in(4) ? "block:2 " : "",
                 is_wild_ ? dice_.between(1, ring.depth) : ring.depth, ring.name) +
           code;
  code = block_of(rounds == 1 ? each_round : "", code);
  code = neighbour_of_rings() + code;
  code = "SHARED int side[2];\n" + code + neighbour_of_rings();
  const int copies = !has_cluster && threads_ <= 64 && dice_.one_in(5) ? 2 : 1;
  code = block_of(copies > 1 ? spell("invoke(thread:{})", threads_) : "invoke(block:1)", code);
  if (has_cluster) code = block_of("invoke(block:2)", code);

  Text text = spell("{}struct Stage {{ int v[{}]; }};\n", auto_sync_ ? "" : kNoAutoSyncComment, kSlotSize);
  text +=
      block_of(spell("__global__ void k(int m, int n, int p, const int key[8], const int data[8][{0}], "
                     "int digest[8])\n"
                     "@ {{block == 2, thread == {1}}} requires(m >= -3 && n >= -3 && m <= {2} && n <= {2} && "
                     "p >= 0)",
                     kSlotSize, copies * threads_, dice_.among({5, 40, 1000})),
               "int x = __threadId * 7 + __blockId;\n" + code +
                   "atomic_add(&digest[__threadId % 8], x * (2 * __threadId + 1));\n");
  return {.text = indented(text), .is_right = slip_ < 0 && !is_wild_};
}

}  // namespace safecuda::soundness
