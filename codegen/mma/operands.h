// Brings an Mma's operands into a thread's registers.
#pragma once

#include "codegen/mma/product.h"
#include "codegen/passes/writer.h"

namespace safecuda::codegen {

// A place in a factor, as two I32 values.
struct Place {
  ir::OpId line;
  ir::OpId k;
};

// One operand of one Mma. It reads nothing outside a Box: lines past the end repeat the last ones, and feed
// only the result's padding, and what lies past the end of k is zero.
class Operand {
 public:
  Operand(Writer& builder, const Product& product, const Factor& factor, const ir::Op& mma);

  // For the tensor cores: the words of each block's fragment, for one step of k.
  std::vector<std::vector<ir::OpId>> fragments(int step);

  // For the scalar engine: for each of the thread's lines, `count` elements from `base + first` along k. The
  // base is a multiple of 16, and 0 for a tile.
  std::vector<std::vector<ir::OpId>> elements(ir::OpId base, int first, int count);

  // The Box's Array, and the I32 coordinates in it of a place.
  ir::OpId array() const { return box_->operands[0]; }
  std::vector<ir::OpId> coordinates(Place place);

 private:
  int chunk_elements() const;
  int line_of(int block) const;
  ir::OpId clamped(ir::OpId value, int reach, int limit);
  std::vector<ir::OpId> load_run(Place place, int count);
  bool suits_load_matrix() const;
  std::vector<ir::OpId> load_matrices(int line, int line_groups, int step);
  std::vector<ir::OpId> load_paired_lines(int line, int step);
  std::vector<ir::OpId> add_load_matrix(Place place, int count);
  std::vector<ir::OpId> without_overhang(std::vector<ir::OpId> words, int step);
  ir::OpId gather_word(int block, int line_group, int chunk);

  Writer& builder_;
  const Product& product_;
  const Factor& factor_;
  const ir::Op* box_ = nullptr;
  std::vector<ir::OpId> origin_;
  std::vector<ir::OpId> registers_;  // Of a tile.
  ir::OpId rank_;
  ir::OpId first_line_;  // Of the warp, or of the thread in the scalar engine.
  int last_first_line_ = 0;
};

// Appends a Split, and gives its values.
std::vector<ir::OpId> add_split(ir::Builder& builder, ir::OpId tile, const ir::Layout& layout);

// Appends a Join with the type and shape of `like`.
ir::OpId add_join(ir::Builder& builder, const ir::Op& like, std::vector<ir::OpId> registers,
                  const ir::Layout& layout);

// Appends a Get of a scalar or a tile.
ir::OpId add_get(ir::Builder& builder, ir::OpId variable);

// Appends what makes one word of values that take four bytes.
ir::OpId add_word(ir::Builder& builder, std::vector<ir::OpId> values);

}  // namespace safecuda::codegen
