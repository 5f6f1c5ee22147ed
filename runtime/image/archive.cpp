#include "runtime/image/archive.h"

#include <fmt/format.h>

namespace safecuda::runtime {
namespace {

// The build derives SAFECUDA_FORMAT from the headers that define what is archived.
constexpr std::string_view kHeading = "safecuda " SAFECUDA_VERSION " format " SAFECUDA_FORMAT "\n";
constexpr size_t kDigestSize = 32;

}  // namespace

// FNV-1a.
std::string digest_of(std::string_view bytes) {
  using Hash = unsigned __int128;
  constexpr Hash kPrime = (Hash{1} << 88) + 0x13B;
  Hash hash = (Hash{0x6C62272E07BB0142} << 64) + 0x62B821756295C58D;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * kPrime;
  return fmt::format("{:016x}{:016x}", static_cast<uint64_t>(hash >> 64), static_cast<uint64_t>(hash));
}

std::string seal(std::string_view payload) {
  return fmt::format("{}{}{}", kHeading, digest_of(payload), payload);
}

std::string_view unseal(std::string_view archive) {
  if (!archive.starts_with("safecuda ")) throw UsageError("this is not a program that safecuda compiled");
  if (!archive.starts_with(kHeading)) {
    throw UsageError(
        "the program was compiled by another version of safecuda than this library's, " SAFECUDA_VERSION
        ": build it again");
  }
  archive.remove_prefix(kHeading.size());
  if (archive.size() < kDigestSize || !archive.starts_with(digest_of(archive.substr(kDigestSize)))) {
    throw UsageError("the compiled program is damaged");
  }
  return archive.substr(kDigestSize);
}

}  // namespace safecuda::runtime
