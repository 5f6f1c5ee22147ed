// Each mistake gets exactly one error, with the right code, on the right text.
#include <gtest/gtest.h>

#include "tests/frontend/elaborated.h"

namespace safecuda::frontend {
namespace {

// A `$` in the source marks where the error must start.
struct Mistake {
  std::string source;
  std::string says;
};

void expect_errors(Code code, std::initializer_list<Mistake> mistakes, const Options& options = {}) {
  for (auto [source, says] : mistakes) {
    SCOPED_TRACE(source);
    const size_t place = source.find('$');
    source.erase(place, 1);
    const Elaborated result(source, options);
    EXPECT_EQ(result.diagnostics.error_count(), 1) << result.rendered();
    if (result.diagnostics.all().empty()) continue;
    EXPECT_EQ(result.diagnostics.all()[0].code, code) << result.rendered();
    EXPECT_EQ(result.diagnostics.all()[0].span.begin, place) << result.rendered();
    EXPECT_NE(result.rendered().find(says), std::string::npos) << result.rendered();
  }
}

TEST(Errors, ALearnersMistakesSayWhatToWrite) {
  const std::string tile = "auto t = zeros<float, 4>();";
  expect_errors(Code::Type, {{kernel(tile + "t += $a;"), "`load` it into a tile first"},
                             {kernel(tile + "$t[0] = 1;"), "`extract`, `where` or `from_tile`"},
                             {kernel(tile + "printf(\"%f\", $t);"), "`run --trace`"},
                             {kernel("warp:1 float *mine = $b[0];"), "`<>` in place of `=`"}});
  expect_errors(Code::Level, {{kernel("float mine[4] <> b[0]; invoke(block) { $mine[0] = 0; }"),
                               "declare the view `mine` at `block:1`"}});
}

TEST(Errors, ABuiltInTemplateIsNoVariable) {
  expect_errors(Code::Type, {{kernel("int x = $pipeline.x;"), "a pipeline takes the type of a slot"},
                             {kernel("int x = $is_same_v.x;"), "takes two types"}});
}

TEST(Errors, Syntax) {
  expect_errors(Code::Syntax, {
                                  {kernel("int x = $1\nint y = 2;"), "expected `;`"},
                                  {kernel("int x = (1 + $);"), "expected an expression"},
                                  {kernel("int x = $1abc;"), "malformed"},
                                  {kernel("long x = $99999999999999999999;"), "fits no type"},
                                  {kernel("int x = $09;"), "malformed"},
                                  {kernel("int $é = 1;"), "outside ASCII"},
                                  {kernel("printf($\"open);\n;"), "no closing"},
                                  {kernel("$long float x;"), "name no type"},
                                  {kernel("$goto end;"), "no `goto`"},
                                  {kernel("$break;"), "not inside a loop"},
                                  {kernel("$case 1: ;"), "directly in a `switch`"},
                                  {kernel("#pragma unroll\n$b[0] = 1;"), "before a loop"},
                                  {kernel("float *$*p;"), "kept in memory"},
                                  {kernel("at($team:1) t;"), "`warpgroup`"},
                                  {"__global__ void k() ${ int x;", "no closing `}`"},
                                  {"$/* open", "no closing `*/`"},
                                  {"__global__ void k() @ {thread $< 4} {}", "`==` or `>=`"},
                                  {"struct S { $S(int x) {} };", "no constructors"},
                                  {"template $<> __device__ void f() {}", "no specialisations"},
                                  {"$union U { int i; float f; };", "bit_cast"},
                              });
}

TEST(Errors, CudaHabitsGetTheirFix) {
  expect_errors(Code::Syntax,
                {
                    {"$#include <cuda.h>\n" + kernel(""), "import"},
                    {"$#define N 16\n" + kernel("float x[N];"), "constexpr"},
                    {kernel("$extern __shared__ float s[];"), "SHARED float"},
                    {kernel("$volatile int x;"), "atomic_load"},
                    {kernel("auto v = $reinterpret_cast<float4*>(b);"), "bit_cast"},
                    {kernel("auto v = (($float4*)b)[0];"), "merge"},
                    {kernel("") + "__host__ void f(int n, float x[n]) { k$<<<1, 64>>>(n, x, x); }",
                     "states its own grid"},
                    {"__global__ void $__launch_bounds__(64) k() {}", "thread == 256"},
                });
  expect_errors(Code::Name, {
                                {kernel("$float4 v;"), "merge"},
                                {kernel("$atomicAdd(&b[0], 1);"), "atomic_add"},
                                {kernel("$__shfl_xor_sync(~0u, 1, 1);"), "shuffle_xor"},
                                {kernel("$__syncwarp();"), "sync()"},
                                {kernel("int y = $threadIdx.y;"), "one dimension"},
                            });
  expect_errors(Code::Type,
                {
                    {"__global__ void k(int n, const float *$a) {}", "const float a[n]"},
                    {"__global__ void k(int n) @ {block == (int)ceil($n / 256.0)} {}", "ceil_div"},
                    {"__device__ int $total;", "constexpr"},
                });
}

TEST(Errors, Names) {
  expect_errors(Code::Name,
                {
                    {kernel("int x = $y; b[x] = x;"), "`y` is not declared"},
                    {kernel("int x; float $x;"), "already declared"},
                    {kernel("{ int x; } b[0] = $x;"), "not declared"},
                    {kernel("$invoke(nobody) {}"), "no scope is named"},
                    {kernel("b[0] = $std::reduce(1, 2);"), "import std;"},
                    {kernel("int x; auto f = [] { return $x; }; f();"), "not captured"},
                    {kernel("int x; struct S { int f() { return $x; } }; S{}.f();"), "not captured"},
                    {"struct S { int x; };" + kernel("S s; s.$y = 1;"), "no member `y`"},
                    {"__device__ void f() {} __device__ void $f() {}", "already defined"},
                    {"$import \"no such file.scu\";" + kernel("from_there();"), "cannot import"},
                });
}

TEST(Errors, Types) {
  expect_errors(
      Code::Type,
      {
          {kernel("$a[0] = 1;"), "const"},
          {kernel("const int x = 1; $x++;"), "const"},
          {kernel("$1 = 2;"), "cannot be assigned"},
          {kernel("float* p = &b[0]; $p = &b[1];"), "cannot be assigned"},
          {kernel("float* $p;"), "needs its target"},
          {kernel("b[$1.5] = 0;"), "must be an integer"},
          {kernel("$b[0][1] = 0;"), "takes no index"},
          {kernel("float x = $a;"), "an array of `float`"},
          {kernel("float x = $a[0] % 2;"), "fmod"},
          {kernel("fp8_e4m3 x; b[0] = $x + 1;"), "no arithmetic"},
          {kernel("float x[$n];"), "not a constant"},
          {kernel("int x[2] = ${1, 2, 3};"), "too many"},
          {kernel("float *p <> $a[0];"), "is const"},
          {kernel("int *p <> $b[0];"), "holds `float`"},
          {kernel("float w[2][2] <> $b[0];"), "never reshapes"},
          {kernel("auto p = $n > 0 ? a : b;"), "cannot choose"},
          {kernel("static_assert($1 > 2, \"no\");"), "static assertion failed: no"},
          {kernel("switch (n) { case 1: $case 1: ; }"), "already has this label"},
          {kernel("printf(\"%d\", $1.5);"), "`%d` does not print `double`"},
          {kernel("$printf(\"%d %d\", 1);"), "no argument is left"},
          {kernel("printf($\"%n\", 1);"), "lacks"},
          {kernel("atomic_add($&a[0], 1);"), "const"},
          {kernel("$atomic_and(&b[0], 1);"), "does not apply"},
          {kernel("atomic_load(&b[0], $release);"), "only `acquire`"},
          {kernel("$bit_cast<long>(1.0f);"), "of the size"},
          {kernel("$sqrt(1, 2);"), "takes 1 argument"},
          {kernel("$return 1;"), "returns `void`"},
          {kernel("unsafe { asm(\"mov.b32 %0, 1;\" : \"=r\"($b[0])); }"), "does not take `float`"},
          {"enum class E { A };" + kernel("int x = $E::A;"), "static_cast"},
          {"struct S { S $inner; };", "complete struct"},
          {"struct S { float* $p; };", "pointer"},
          {"constexpr int A = B; constexpr int B = $A;", "in terms of itself"},
          {"__device__ int $f() {}", "never returns"},
          {"__device__ int f(int x) { return $f(x - 1); }", "no recursion"},
          {"__device__ void f(); __device__ void g() { $f(); } __device__ void f() { g(); }", "no recursion"},
          {"template <int N> __device__ void f() { $f<N>(); }" + kernel("f<1>();"), "no recursion"},
          {"__device__ void f(int x) {}" + kernel("$f();"), "takes 1 argument"},
          {"__device__ void f(float* p) {}" + kernel("f($b[0]);"), "pass `&b[0]`"},
          {"__device__ void f(int& x) {}" + kernel("f($1);"), "can be assigned"},
          {"__device__ void f(long x) {} __device__ void f(float x) {}" + kernel("$f(1);"), "equally"},
          {"template <typename T> __device__ void f() {}" + kernel("$f();"), "nothing here says"},
          {"template <uint8_t N> __device__ void f() {}" + kernel("$f<256>();"), "does not fit"},
          {"template <typename T> __device__ void f(T x, T y) {}" + kernel("f(n, $a[0]);"),
           "makes `T` `int`"},
          {"template <typename T> __device__ void f(T x, T y) {}" + kernel("f(n, $0.5);"), "makes `T` `int`"},
          {"__global__ void other() {}" + kernel("$other();"), "entry point"},
          {"__global__ void k(int a[4], float b[$a[0]]) {}", "scalar parameters"},
          {"__host__ void f(int x[1]) { x[0] = $__threadId; }", "no threads"},
          {"template <typename F> __global__ void each(F f) { f(); }"
           "__host__ void f(int x[1]) { each([=] { $x[0] = 1; }); }",
           "only numbers and structs"},
      });
}

TEST(Errors, Levels) {
  const std::string helper = "__device__ void f(float* p) { p[0] = 1; }";
  expect_errors(Code::Level,
                {
                    {kernel("invoke(block:1) { $b[0] = 1; }"), "belongs to `grid`"},
                    {kernel("invoke(warp:1) { $b[0]++; }"), "cannot write"},
                    {kernel("invoke(block:1) { warp:1 auto v <> $b; }"), "writable view"},
                    {kernel("warp:1 auto v <> b; block:1 auto w <> $v;"), "cannot be wider"},
                    {kernel("invoke(block:1) { counter $c; }"), "top of a kernel"},
                    {helper + kernel("f($b);"), "&b[i]"},
                    {helper + kernel("invoke(block:1) { f($&b[0]); }"), "writable view"},
                    {"__device__ void f(float& x) { x = 1; }" + kernel("invoke(block:1) { f($b[0]); }"),
                     "writable view"},
                    {"__device__ void f(block:1 float* p) @ {thread >= 1} { $p[0] = 1; }", "cannot write"},
                });
}

TEST(Errors, Resources) {
  expect_errors(
      Code::Resource,
      {
          {kernel("SHARED float $s[4];"), "invoke(block:1)"},
          {kernel("$invoke(thread:48) {}"), "does not fill"},
          {kernel("$invoke(warpgroup:1) {}"), "never widens"},
          {kernel("at(block:1) p; at($warp:1) q;"), "one pattern"},
          {kernel("at(warp:1) w; invoke(w) { $invoke(w) {} }"), "scope that declares it"},
          {kernel("invoke(warp:1) { $__syncthreads(); }"), "use `sync()`"},
          {kernel("$sync();"), "block >= 1"},
          {kernel("$broadcast(1, 0);"), "one block at most"},
          {kernel("invoke(block:16) { $sync(); }"), "at most 8"},
          {kernel("invoke(block:2) { sync(); } invoke(block:4) { $sync(); }"), "one size"},
          {kernel("at(thread:16) p; at(thread:48) q; invoke(q) { $shuffle(1, 0); }"), "aligned"},
          {"__device__ int f() { return $rank(thread); }", "thread >= 1"},
          {"__device__ int f() @ {thread >= 1} { return $ballot(true); }", "warp >= 1"},
          {"__device__ int f() { return ballot(true); }" + kernel("invoke(thread:8) { $f(); }"),
           "at least 32"},
          {"__device__ void f() { invoke(thread:48) {} }" + kernel("$f();"), "multiple of 48"},
          {"__device__ void f() @ {block == 1, thread == 128} {}" + kernel("$f();"), "exactly 128"},
          {"__device__ void f() @ {warp == 1}; __device__ void $f() @ {warp == 2} {}", "differs"},
          {"__device__ void f() @ {SMEM: 4B}; __device__ void $f() @ {SMEM: 8B} {}", "differs"},
          {"__device__ void f() @ {thread == 48, $warp >= 1} {}", "no group meets"},
          {"__device__ void f() @ {REGS: 64} {} __global__ void k() @ {block == 1, REGS: 32} { $f(); }",
           "allows 32"},
          {"__global__ void k() @ {block == 1, thread == 1024, $REGS: 128} {}", "1 to 64"},
          {"__global__ void k() @ {block == 1, $thread == 2048} {}", "at most 1024"},
          {"__global__ void $k(int b[1]) { b[0] = rank(block); }", "skip work"},
      });
  expect_errors(Code::Resource, {{kernel("invoke(block:2) { $sync(); }"), "sm_90"}},
                {.target = find_target("sm_80")});
}

TEST(Errors, TheRest) {
  expect_errors(Code::Divergence, {{kernel("while (true) { invoke(warp:1) { $break; } }"), "cannot leave"}});
  expect_errors(Code::Bounds,
                {{"constexpr int t[2] = {1, 2}; constexpr int x = $t[2];", "index 2 is outside"},
                 {"constexpr int x = $1 / 0;", "divides by zero"}});
  expect_errors(Code::Overflow, {{"__global__ void k(float a[$LONG_MAX + 1]) {}", "overflows"}});
  expect_errors(Code::Unproved, {{kernel("$asm(\"exit;\");"), "unsafe"}});
  expect_errors(Code::Unproved, {{kernel("$unsafe {}"), "--deny-unsafe"}}, {.deny_unsafe = true});
}

TEST(Errors, ACommaDropsNothingInASignature) {
  expect_errors(Code::Syntax, {{"__global__ void k(int n) requires($n > 0, n % 4 == 0) {}", "`&&`"},
                               {"__global__ void k() @ {block == 1, thread == $(16, 16)} {}", "product"},
                               {"__global__ void k(int m, int n, float x[$m, n]) {}", "a[m][n]"},
                               {kernel("float own[$2, 3];"), "a[m][n]"}});
  expect_errors(Code::Type,
                {{"__global__ void k(int n) requires(n < 9 && $(n > 0, n % 4 == 0)) {}", "would drop"},
                 {"__device__ void f() @ {block == $(2, 2)} {}", "one number"},
                 {kernel("float x = a[$0, 1];"), "a[i][j]"}});
}

TEST(Errors, MissingCppFormsAreNamed) {
  expect_errors(Code::Syntax,
                {{"struct A { int get() const; }; int $A::get() const { return 1; }", "outside its struct"},
                 {"struct A { __device__ $operator int() const { return 1; } };", "conversion operators"},
                 {"struct A { $friend bool operator==(A x, A y) { return true; } };", "`friend`"},
                 {kernel("while ($int x = n) {}"), "not supported"},
                 {"__global__ void k(int n = $3) {}", "no default"}});
  expect_errors(Code::Type,
                {{kernel("for (int x : ${1, 2}) {}"), "not supported"},
                 {"__device__ int& f(int& x, int& y) { if (x < y) $return x; return y; }", "only `return`"},
                 {"__device__ int& $f(int& x) @ {warp == 1} { return x; }", "not supported"},
                 {"__device__ int& f(const int& x) { return $x; }", "can be assigned"}});
}

TEST(Errors, AFixNamesWhatWasMeant) {
  const std::string matrix = "__global__ void k(int n, float a[n][n]) @ {block == 1} { ";
  expect_errors(Code::Type,
                {{matrix + "$a[n + 1] = 0; }", "write `a[i][j]`"},
                 {matrix + "float x = $a[n + 1]; }", "write `a[i][j]`"},
                 {matrix + "float x = 2 * $a[n + 1]; }", "write `a[i][j]`"},
                 {"__global__ void k(int n) @ {block == $ceil(n / 256.0)} {}", "the grid must be an integer"},
                 {"__global__ void k(int n) @ {block == $n / 256.0} {}", "ceil_div"}});
  expect_errors(Code::Name, {{kernel("$std::reduce(n, a, b);"), "import std"}});
  EXPECT_EQ(Elaborated(kernel("std::vector(n);")).rendered().find("import"), std::string::npos);
}

TEST(Warnings, ALostLiteralOrOperand) {
  for (const auto& [body, says] : {std::pair{"float x = 1e100;", "infinity"},
                                   {"float x = 2 * 1e-50;", "zero"},
                                   {"half x = -1e10;", "infinity"},
                                   {"if (n > 0, n < 4) {}", "no effect"}}) {
    const Elaborated result(kernel(body));
    EXPECT_EQ(result.diagnostics.error_count(), 0) << result.rendered();
    EXPECT_NE(result.rendered().find(says), std::string::npos) << body;
  }
  EXPECT_EQ(Elaborated(kernel("double x = -1e100 * 2; float y = -INFINITY; x++, y++;")).rendered(), "");
}

TEST(Errors, SeveralShowInOneRun) {
  const Elaborated result(
      "__device__ void f() { int x = ; int y = (; }\n"
      "constexpr int = 3;\n"
      "__device__ void g() { first(); second(); }\n" +
      kernel("b[0] = 1;"));
  EXPECT_EQ(result.diagnostics.error_count(), 5) << result.rendered();
  ASSERT_EQ(result.module.functions.size(), 1);
  EXPECT_EQ(result.module.functions[0].name, "k");
}

TEST(Errors, ACalleesOwnErrorIsNotRepeatedAtItsCalls) {
  const Elaborated result("__device__ void f() { missing(); }" + kernel("f(); f();"));
  EXPECT_EQ(result.diagnostics.error_count(), 1) << result.rendered();
  EXPECT_TRUE(result.module.functions.empty());
}

TEST(Errors, ATemplatesErrorNotesTheCall) {
  const Elaborated result("template <typename T> __device__ T f(T x) { return x % 2; }\n" +
                          kernel("f(1); f(1.5);"));
  ASSERT_EQ(result.diagnostics.error_count(), 1);
  const Diagnostic& error = result.diagnostics.all()[0];
  EXPECT_EQ(result.sources.text(error.span), "x % 2");
  ASSERT_EQ(error.notes.size(), 1);
  EXPECT_EQ(result.sources.text(error.notes[0].span), "f(1.5)");
}

}  // namespace
}  // namespace safecuda::frontend
