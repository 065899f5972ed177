#include "app/batch/batch_report.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "app/own_files.h"
#include "core/files/output_file.h"
#include "parity/report/markup.h"
#include "parity/report/render.h"

namespace lockstep {
namespace {

constexpr std::string_view kPageStart = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Lockstep batch</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #8884; }
td { overflow-wrap: anywhere; }
.status { font-weight: 600; white-space: nowrap; }
.passed { color: #1a8f45; } .failed { color: #d9363e; }
.warning { color: #b7791f; margin: 0; }
.message { white-space: pre-wrap; }
</style></head><body>
<h1>Lockstep batch</h1>
)";

/// A relative path as a link's target, in which no character means anything but the slash.
std::string percent_encoded(std::string_view path) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    if (std::isalnum(byte) != 0 || std::string_view("/._-").find(letter) != std::string_view::npos) {
      encoded += letter;
    } else {
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return encoded;
}

std::string linked(std::string_view text, const std::string& target) {
  if (target.empty()) return escape_markup(text);
  return format_text(R"(<a href="./{}">{}</a>)", percent_encoded(target), escape_markup(text));
}

std::string missing_operators_section(const std::vector<MissingOperator>& missing) {
  if (missing.empty()) return {};
  std::string html = "<h2>Missing operators</h2>\n<table><tr><th>Operator<th>Would unblock<th>Needed by\n";
  for (const auto& [op, unblocks, needed_by] : missing) {
    html += format_text("<tr><td><code>{}</code><td>{}<td>{}\n", escape_markup(op), unblocks, needed_by);
  }
  return html + "</table>\n";
}

std::string models_section(std::vector<ModelResult> models) {
  std::stable_partition(models.begin(), models.end(), [](const auto& model) { return model.exit != ExitCode::Done; });
  std::string html = "<h2>Models</h2>\n<table><tr><th>Model<th>Result<th>File<th>Details\n";
  for (const ModelResult& model : models) {
    std::string warnings;
    for (const std::string& warning : model.warnings) {
      warnings += format_text("<p class=\"warning\">Warning: {}</p>", escape_markup(warning));
    }
    html += format_text(
        "<tr><td>{}<td class=\"status {}\">{}<td>{}<td class=\"message\">{}{}</td>\n", linked(model.path, model.page),
        model.exit == ExitCode::Done ? "passed" : "failed", escape_markup(model.status()),
        model.output.empty() ? "" : linked(model.output.ends_with(".onnx") ? ".onnx" : ".lks", model.output),
        escape_markup(model.message), warnings);
  }
  return html + "</table>\n";
}

}  // namespace

std::string ModelResult::status() const {
  if (!verdict.empty()) return verdict;
  switch (exit) {
    case ExitCode::Done: return "converted";
    case ExitCode::BadInput: return "refused";
    case ExitCode::Unsupported: return "unsupported";
    default: return "failed";
  }
}

ExitCode BatchReport::exit_code() const {
  ExitCode highest = ExitCode::Done;
  for (const ModelResult& model : models) highest = std::max(highest, model.exit);
  return highest;
}

std::vector<MissingOperator> BatchReport::missing_operators() const {
  std::map<std::string, MissingOperator> by_name;
  for (const ModelResult& model : models) {
    for (const std::string& op : model.unsupported) {
      MissingOperator& missing = by_name.try_emplace(op, MissingOperator{op}).first->second;
      ++missing.needed_by;
      if (model.unsupported.size() == 1) ++missing.unblocks;
    }
  }
  std::vector<MissingOperator> ranked;
  for (const auto& [op, missing] : by_name) ranked.push_back(missing);
  std::stable_sort(ranked.begin(), ranked.end(), [](const MissingOperator& a, const MissingOperator& b) {
    return std::pair(a.unblocks, a.needed_by) > std::pair(b.unblocks, b.needed_by);
  });
  return ranked;
}

std::string BatchReport::tally() const {
  std::map<std::pair<ExitCode, std::string>, int> counts;
  for (const ModelResult& model : models) ++counts[{model.exit, model.status()}];
  std::vector<std::string> parts;
  for (const auto& [kind, count] : counts) parts.push_back(format_text("{} {}", count, kind.second));
  return parts.empty() ? "none" : join(parts, ", ");
}

std::string render_html(const BatchReport& report) {
  return format_text("{}<p>{}: {}.</p>\n{}{}</body></html>\n", kPageStart, count_of(std::ssize(report.models), "model"),
                     escape_markup(report.tally()), missing_operators_section(report.missing_operators()),
                     models_section(report.models));
}

std::string render_junit(const BatchReport& report) {
  std::vector<JunitCase> cases;
  for (const ModelResult& model : report.models) {
    JunitCase& test = cases.emplace_back(JunitCase{.name = model.path, .seconds = model.seconds});
    test.details = join(model.warnings, "\n");
    if (model.exit == ExitCode::Done) continue;
    test.result = model.verdict.empty() ? JunitCase::Result::Error : JunitCase::Result::Failed;
    test.message = format_text("{}: {}", model.status(), model.message.substr(0, model.message.find('\n')));
    test.details = model.message;
  }
  return render_junit("lockstep batch", cases);
}

std::string report_name(std::string_view stem, const Shard& shard, std::string_view extension) {
  if (shard.count == 1) return format_text("{}.{}", stem, extension);
  return format_text("{}.{}-of-{}.{}", stem, shard.index, shard.count, extension);
}

std::vector<std::string> report_paths(const std::string& folder, const Shard& shard) {
  return {folder + "/" + report_name("index", shard, "html"), folder + "/" + report_name("junit", shard, "xml"),
          folder + "/" + report_name("report", shard, "json")};
}

Error foreign_file_error(const std::string& path) {
  return Error::bad_input("{} exists, and no batch wrote it", path)
      .add_line("Move it away, or name another folder with -o.");
}

void require_own_reports(const std::string& folder, const Shard& shard) {
  for (const Shard& part : {shard, Shard()}) {
    for (const std::string& path : report_paths(folder, part)) {
      if (!is_own_batch_report(path)) throw foreign_file_error(path);
    }
  }
}

void write_reports(const BatchReport& report, const std::string& folder) {
  const std::vector<std::string> paths = report_paths(folder, report.shard);
  write_file(paths[0], render_html(report));
  write_file(paths[1], render_junit(report));
  write_file(paths[2], render_json(report));
}

}  // namespace lockstep
