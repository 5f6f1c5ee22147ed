// How addresses are aligned, which decides whether neighbouring accesses can merge. It also tells accesses
// apart.
//
// If `a` and `b` are both multiples of 16, two bytes at `a + 2` and two at `b + 4` cannot meet, wherever the
// two lie. So runs of stores that alternate, as to `y[d]` and `y[d + half]`, can each merge.
#pragma once

#include <llvm/Analysis/AliasAnalysis.h>
#include <llvm/IR/ValueHandle.h>

#include <map>

namespace safecuda::codegen::emit {

class ResidueAliases : public llvm::AAResultBase {
 public:
  explicit ResidueAliases(llvm::Function& function);

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): LLVM finds it by name.
  llvm::AliasResult alias(const llvm::MemoryLocation& a, const llvm::MemoryLocation& b,
                          llvm::AAQueryInfo& query, const llvm::Instruction* context) const;

 private:
  // Into a base and a constant.
  std::pair<const llvm::Value*, uint64_t> split(const llvm::Value* address) const;

  const llvm::DataLayout& layout_;
  struct Base {
    llvm::WeakVH value;  // Null once it is deleted, after which another may have its address.
    llvm::Align alignment;
  };

  // By block too, since an alignment may hold only under a test.
  std::map<std::pair<const llvm::BasicBlock*, const llvm::Value*>, Base> bases_;
};

}  // namespace safecuda::codegen::emit
