#include <unistd.h>

#include <algorithm>

#include "base/io/files.h"
#include "driver/emit.h"
#include "runtime/image/archive.h"
#include "tests/runtime/calls.h"

namespace safecuda::driver {
namespace {

namespace fs = std::filesystem;

class CacheTest : public testing::Test {
 protected:
  CacheTest() {
    fs::create_directories(folder);
    write_file(main, "import \"value.scu\";\n__global__ void k(int x[1]) { atomic_store(&x[0], kValue); }");
    write_file(folder / "value.scu", "constexpr int kValue = 12345;");
  }
  ~CacheTest() override { fs::remove_all(folder); }

  std::string ir_with(const Options& options = {}) const {
    return emit_checked_ir(compile({main}, options, cache).image);
  }

  std::vector<fs::path> entries() const { return {fs::directory_iterator(folder / "cache"), {}}; }

  const fs::path folder = fs::path(testing::TempDir()) / ("safecuda-cache-" + std::to_string(getpid()));
  const std::string main = folder / "main.scu";
  const Cache cache{folder / "cache"};
};

TEST_F(CacheTest, AHitWritesNothingAndGivesTheSameProgram) {
  const std::string cold = ir_with();
  fs::create_hard_link(entries().at(0), folder / "witness");
  EXPECT_EQ(ir_with(), cold);
  EXPECT_TRUE(fs::equivalent(entries().at(0), folder / "witness"));
}

TEST_F(CacheTest, FollowsImportsAndOptions) {
  EXPECT_NE(ir_with().find("12345"), std::string::npos);
  write_file(folder / "value.scu", "constexpr int kValue = 54321;");
  EXPECT_NE(ir_with().find("54321"), std::string::npos);
  ir_with({.deny_unsafe = true});
  ir_with({.target = find_target("sm_80")});
  EXPECT_EQ(entries().size(), 3);
  fs::remove(folder / "value.scu");
  EXPECT_FALSE(compile({main}, {}, cache).accepted());
}

TEST_F(CacheTest, DamageCostsOnlyARecompile) {
  const std::string cold = ir_with();
  const std::string whole = read_file(entries().at(0));
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, whole.substr(0, whole.size() / 2), std::string()}) {
    write_file(entries().at(0), damaged);
    EXPECT_EQ(ir_with(), cold);
    EXPECT_EQ(read_file(entries().at(0)), whole);
  }
  EXPECT_TRUE(compile({main}, {}, Cache(folder / "main.scu" / "impossible")).accepted());
}

TEST_F(CacheTest, KeepsMachineCode) {
  const auto ptx = [&] {
    const runtime::Program program = load(compile({main}, {}, cache).image, cache);
    return dynamic_cast<const runtime::Kernel&>(program.entry("k")).code(ir::Variant::Aligned).ptx;
  };
  const std::string cold = ptx();
  EXPECT_EQ(ptx(), cold);
  EXPECT_EQ(entries().size(), 2);
}

TEST_F(CacheTest, TrimsWhatWasUsedLongestAgo) {
  cache.store("old", "1234");
  fs::last_write_time(entries().at(0), fs::file_time_type::clock::now() - std::chrono::hours(1));
  cache.store("new", "5678");
  cache.trim(fs::file_size(entries().at(0)));
  EXPECT_EQ(cache.find("old"), std::nullopt);
  EXPECT_EQ(cache.find("new"), "5678");
}

TEST_F(CacheTest, TrimsOnlyItsOwnFiles) {
  cache.store("key", "1234");
  const std::string entry = entries().at(0);
  write_file(entry + ".a1B2c3", "the part that a killed writer left");
  const std::vector<fs::path> others = {folder / "cache/notes.part", folder / "cache/notes.scucache",
                                        entry + ".old"};
  for (const fs::path& path : others) write_file(path, "not the cache's");
  cache.trim(0);
  EXPECT_TRUE(std::ranges::is_permutation(entries(), others));
}

TEST_F(CacheTest, FollowsLinksAmongImports) {
  write_file(main, "import \"value.scu\";\nimport \"link.scu\";\n__global__ void k() {}");
  fs::create_symlink("value.scu", folder / "link.scu");
  EXPECT_TRUE(compile({main}, {}, cache).accepted());
  fs::remove(folder / "link.scu");
  EXPECT_FALSE(compile({main}, {}, cache).accepted());
  // As a file of its own, the same text defines the constant again.
  fs::copy_file(folder / "value.scu", folder / "link.scu");
  EXPECT_FALSE(compile({main}, {}, cache).accepted());
}

TEST_F(CacheTest, AnEntryServesOnlyItsKey) {
  cache.store("one", "1");
  const std::string bytes = read_file(entries().at(0));
  cache.store("two", "2");
  for (const fs::path& entry : entries()) write_file(entry, bytes);
  EXPECT_EQ(cache.find("one"), "1");
  EXPECT_EQ(cache.find("two"), std::nullopt);
}

TEST_F(CacheTest, TrustsNothingThatOthersCanChange) {
  cache.store("key", "1");
  const fs::path entry = entries().at(0);
  fs::permissions(entry, fs::perms::group_write, fs::perm_options::add);
  EXPECT_EQ(cache.find("key"), std::nullopt);

  fs::remove(entry);
  fs::create_symlink(main, entry);
  const std::string source = read_file(main);
  cache.store("key", "2");
  EXPECT_EQ(read_file(main), source);
  EXPECT_EQ(cache.find("key"), "2");
}

TEST_F(CacheTest, ClosesAFolderThatHasNoOtherUse) {
  const auto is_open = [](const fs::path& path) {
    return (fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) !=
           fs::perms::none;
  };
  for (const bool has_other_use : {false, true}) {
    cache.store("old", "1");
    for (const fs::path& path : entries())
      fs::permissions(path, fs::perms::others_read, fs::perm_options::add);
    fs::permissions(folder / "cache", fs::perms::all);
    if (has_other_use) fs::create_directory(folder / "cache/other");
    cache.store("new", "2");
    EXPECT_EQ(is_open(folder / "cache"), has_other_use);
    for (const fs::path& path : entries()) EXPECT_TRUE(path.filename() == "other" || !is_open(path));
  }
}

TEST(Image, SurvivesBeingBytes) {
  const runtime::Image image = compile({"test.scu", runtime::kGather + runtime::kTickets}, {}).image;
  std::string bytes = runtime::to_archive(image);
  const runtime::Image again = runtime::from_archive<runtime::Image>(bytes);
  ASSERT_EQ(again.entries.size(), 2);
  EXPECT_EQ(emit_checked_ir(again), emit_checked_ir(image));
  EXPECT_EQ(emit_code(ir::Language::Assembly, again, ir::Variant::Aligned),
            emit_code(ir::Language::Assembly, image, ir::Variant::Aligned));
  bytes[bytes.find("format") + 8] = 'z';
  EXPECT_TRUE(runtime::fails_with<UsageError>("another version",
                                              [&] { runtime::from_archive<runtime::Image>(bytes); }));
}

}  // namespace
}  // namespace safecuda::driver
