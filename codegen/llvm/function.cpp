// The start of a kernel's function.
#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/DIBuilder.h>

#include <algorithm>

#include "codegen/analysis/boxes.h"
#include "codegen/llvm/emitter.h"

namespace safecuda::codegen::emit {
namespace {

// An assembler may take no escapes in a file's name.
llvm::DIFile* file_of(llvm::LLVMContext& context, const Sources& sources, Span span) {
  std::string name = span.file ? sources[span.file].name : "safecuda";
  std::ranges::replace_if(name, [](char c) { return !llvm::isPrint(c) || c == '"' || c == '\\'; }, '_');
  return llvm::DIFile::get(context, name, "");
}

// Gives the assembly its `.file` and `.loc` directives, and nothing that would slow the code.
void add_line_table(Emitter& e, const Sources& sources) {
  const auto position_of = [&sources](Span span) { return span.file ? sources.position(span) : Position{}; };
  llvm::LLVMContext& context = e.getContext();
  llvm::DIBuilder builder(e.module);
  llvm::DIFile* file = file_of(context, sources, e.kernel.span);
  builder.createCompileUnit(llvm::dwarf::DW_LANG_C_plus_plus, file, "safecuda", true, "", 0, "",
                            llvm::DICompileUnit::DebugDirectivesOnly);
  const int line = position_of(e.kernel.span).line;
  llvm::DISubprogram* program =
      builder.createFunction(file, e.function->getName(), "", file, line,
                             builder.createSubroutineType(builder.getOrCreateTypeArray({})), line,
                             llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition);
  e.function->setSubprogram(program);
  e.module.setModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  builder.finalize();

  std::unordered_map<FileId, llvm::DIScope*> scopes;
  e.locate = [=, &context, &sources](Span span) mutable -> llvm::DebugLoc {
    llvm::DIScope*& scope = scopes[span.file];
    if (scope == nullptr)
      scope = llvm::DILexicalBlockFile::get(context, program, file_of(context, sources, span), 0);
    const Position position = position_of(span);
    return llvm::DILocation::get(context, position.line, position.column, scope);
  };
}

}  // namespace

void begin_function(Emitter& e, const Sources& sources) {
  add_line_table(e, sources);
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
  // A contract speaks of a widened copy, from which LLVM learns nothing about the parameter.
  for (const OpId id : e.kernel.setup) {
    const int64_t multiple = e.kernel[id].kind == OpKind::Param ? known_multiple(e.kernel, id) : 1;
    if (multiple > 1 && size_of(e.kernel[id].type) == 4)
      e.CreateAssumption(e.CreateIsNull(e.CreateAnd(e.value(id), multiple - 1)));
  }
}

}  // namespace safecuda::codegen::emit
