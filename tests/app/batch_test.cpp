#include "app/batch/batch_report.h"
#include "app/batch/listing.h"
#include "app/batch/process.h"
#include "tests/support/native_models.h"
#include "tests/support/scratch_folder.h"

// tests/cli/test_batches.py runs whole batches.
namespace lockstep {
namespace {

std::vector<std::string> lines_of(std::string_view manifest) {
  std::vector<std::string> lines;
  for (const ListedModel& model : parse_manifest(manifest, "list")) {
    lines.push_back(format_text("{}|{}|{}", model.path, join(model.arguments, "|"), model.name));
  }
  return lines;
}

TEST(Manifest, ReadsLinesAsAShellWould) {
  const std::string manifest =
      "\xef\xbb\xbf# a comment\r\n\r\n"
      "\"my models/a.pt\" --input 'x=f32[1, 3]' # why\r\n"
      "  b#1.pt\t--input \"\\\"tanh\\\"\" ''\n"
      "c\\ d.pt $HOME";
  const std::vector<std::string> expected = {"my models/a.pt|--input|x=f32[1, 3]|my models/a.pt",
                                             "b#1.pt|--input|\"tanh\"||b#1.pt", "c d.pt|$HOME|c d.pt"};
  EXPECT_EQ(lines_of(manifest), expected);
}

TEST(Manifest, GivesEachLineANameOfItsOwnInsideTheOutputFolder) {
  const std::vector<std::string> expected = {"a.pt||a.pt",      "./A.pt||A.pt-2",  "a.pt-2||a.pt-2-2",
                                             "../a.pt||_/a.pt", "/x/a.pt||x/a.pt", "..||_"};
  EXPECT_EQ(lines_of("a.pt\n./A.pt\na.pt-2\n../a.pt\n/x/a.pt\n.."), expected);
}

TEST(Manifest, NamesTheLineAtFault) {
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "list, line 3: the quote", [] { lines_of("a\r\n\r\n'b"); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "UTF-8", [] { lines_of(std::string_view("a\0b\0", 4)); }));
}

TEST(BatchReport, RanksOperatorsByTheModelsThatTheyAloneBlock) {
  BatchReport report;
  for (const auto& ops : std::vector<std::vector<std::string>>{{"a", "b"}, {"a", "c"}, {"a", "b"}, {"c"}, {"d"}}) {
    report.models.push_back({.exit = ExitCode::Unsupported, .unsupported = ops});
  }
  std::string ranking;
  for (const auto& [op, unblocks, needed_by] : report.missing_operators()) {
    ranking += format_text("{}:{}/{} ", op, unblocks, needed_by);
  }
  EXPECT_EQ(ranking, "c:1/2 d:1/1 a:0/3 b:0/2 ");
}

TEST(BatchReport, KeepsNamesAsTextOnItsPage) {
  const BatchReport report{.models = {{.path = "<b>.pt", .message = "<script>", .page = "javascript:\"#.html"}}};
  const std::string page = render_html(report);
  EXPECT_NE(page.find(R"(<a href="./javascript%3A%22%23.html">&#60;b&#62;.pt</a>)"), page.npos);
  EXPECT_EQ(page.find("<script>"), page.npos);
}

ProcessEnd run_shell(const std::string& script, double seconds = 60, int64_t bytes = int64_t{1} << 30) {
  const ScratchFolder folder;
  return run_limited({{"/bin/sh", "-c", script}, folder.path(), folder / "log", seconds, bytes});
}

TEST(Process, TellsAnExitCodeFromAFault) {
  EXPECT_EQ(run_shell("exit 3").exit, ExitCode::Unsupported);
  EXPECT_EQ(run_shell("exit 3").fault, "");
  EXPECT_EQ(run_shell("exit 77").exit, ExitCode::Internal);
  EXPECT_TRUE(run_shell("kill -9 $$").fault.starts_with("killed by signal 9"));
  EXPECT_TRUE(run_shell("exec sleep 60", 0.05).fault.starts_with("timed out"));
  EXPECT_TRUE(run_shell("x=x; while [ ${#x} -lt 20000000 ]; do x=$x$x; done; while :; do :; done", 60, 16 << 20)
                  .fault.starts_with("out of memory"));
}

}  // namespace
}  // namespace lockstep
