// A program to try the checker on, and the two ways to make one from a seed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace safecuda::soundness {

// Its text holds its options, in the comments that the cases use, so a saved one can be tried again.
struct Specimen {
  std::filesystem::path path;  // Imports are found beside it.
  std::string text;
  bool is_generated = false;     // Then it has no error of syntax, name or type.
  bool is_right = false;         // By construction, so the checker ought to accept it.
  bool is_deterministic = true;  // If it has no race.

  bool mentions(std::string_view piece) const { return text.find(piece) != std::string::npos; }
};

inline constexpr std::string_view kNoAutoSyncComment = "// flags: --no-auto-sync\n";

// Its floats are random reals and corner values, and not small integers.
inline constexpr std::string_view kRealsComment = "// inputs: reals\n";
// Only its host function is run.
inline constexpr std::string_view kHostComment = "// runs: the host function\n";
// That may refuse arguments that its launcher admitted.
inline constexpr std::string_view kMayBeRefusedComment = "// may be refused";

// A parameter that starts as zero, to which a program writes if it finds one of its own values wrong.
inline constexpr std::string_view kVerdictArray = "wrong";

// Threads has some of everything but pipelines. Short has one construct in each program. Data's
// kernels write where their data says.
enum class Subject : uint8_t { Threads, Latches, Tiles, Flat, Pipelines, Floats, Short, Data };

// A random kernel that is right by construction, or has one slip, or has an expression of unknown meaning.
// A statement is a whole construct, such as a tree reduction, and one that holds others counts too.
Specimen generate(uint64_t seed, int most_statements, Subject subject);

// One of the originals, with a small edit or two.
Specimen mutate(const std::vector<Specimen>& originals, uint64_t seed);

// One file, or every .scu file under a folder in order of path.
std::vector<Specimen> read_specimens(const std::filesystem::path& place);

}  // namespace safecuda::soundness
