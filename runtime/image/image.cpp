#include "runtime/image/image.h"

#include "runtime/image/archive.h"

namespace safecuda::runtime {

std::string serialize(const Image& image) { return to_archive(image); }

Image deserialize(std::string_view bytes) { return from_archive<Image>(bytes); }

}  // namespace safecuda::runtime
