// The start of a kernel's function.
#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/DIBuilder.h>

#include <algorithm>
#include <memory>

#include "codegen/llvm/emitter.h"

namespace safecuda::codegen::emit {
namespace {

// Gives the assembly its `.file` and `.loc` directives, and nothing that would slow the code.
class LineTable {
 public:
  LineTable(llvm::Function& function, Span span, const Sources& sources)
      : sources_(sources), builder_(*function.getParent()) {
    llvm::DIFile* file = file_of(span);
    builder_.createCompileUnit(llvm::dwarf::DW_LANG_C_plus_plus, file, "safecuda", true, "", 0, "",
                               llvm::DICompileUnit::DebugDirectivesOnly);
    const int line = position_of(span).line;
    program_ = builder_.createFunction(file, function.getName(), "", file, line,
                                       builder_.createSubroutineType(builder_.getOrCreateTypeArray({})), line,
                                       llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition);
    function.setSubprogram(program_);
    function.getParent()->setModuleFlag(
        llvm::Module::Warning, "Debug Info Version",
        llvm::ValueAsMetadata::get(llvm::ConstantInt::get(llvm::Type::getInt32Ty(function.getContext()),
                                                          llvm::DEBUG_METADATA_VERSION)));
    builder_.finalize();
  }

  llvm::DebugLoc locate(Span span) {
    llvm::DIScope*& scope = scopes_[span.file];
    if (scope == nullptr) scope = builder_.createLexicalBlockFile(program_, file_of(span));
    const Position position = position_of(span);
    return llvm::DILocation::get(program_->getContext(), position.line, position.column, scope);
  }

 private:
  // An assembler may take no escapes in a file's name.
  llvm::DIFile* file_of(Span span) {
    std::string name = span.file ? sources_[span.file].name : "safecuda";
    std::ranges::replace_if(name, [](char c) { return !llvm::isPrint(c) || c == '"' || c == '\\'; }, '_');
    return builder_.createFile(name, "");
  }

  Position position_of(Span span) const { return span.file ? sources_.position(span) : Position{}; }

  const Sources& sources_;
  llvm::DIBuilder builder_;
  llvm::DISubprogram* program_ = nullptr;
  std::unordered_map<FileId, llvm::DIScope*> scopes_;
};

}  // namespace

void begin_function(Emitter& e, const Sources& sources) {
  e.locate = [lines = std::make_shared<LineTable>(*e.function, e.kernel.span, sources)](Span span) {
    return lines->locate(span);
  };
  e.SetInsertPoint(e.new_block());
  e.SetCurrentDebugLocation(e.locate(e.kernel.span));
  e.group = {e.kernel.plan.threads, e.getInt32(0), e.getInt32(0), e.getInt32(0)};
}

void emit_setup(Emitter& e) {
  emit_ops(e, e.kernel.setup);
  // The launcher has refused every launch with a negative extent.
  for (const Parameter& parameter : e.kernel.plan.parameters) {
    for (const Expression& extent : parameter.extents) {
      const Op& op = e.kernel[extent.value];
      const bool is_widened = op.kind == OpKind::Convert && is_signed_integer(e.kernel[op.operand()].type);
      e.CreateAssumption(e.CreateIsNotNeg(e.value(is_widened ? op.operand() : extent.value)));
    }
  }
}

}  // namespace safecuda::codegen::emit
