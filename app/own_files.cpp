#include "app/own_files.h"

#include <filesystem>
#include <fstream>
#include <optional>
#include <string_view>

namespace lockstep {
namespace {

constexpr size_t kReportHead = 4096;

/// The first bytes of a file, if there is one. They are zeros where it cannot be read.
std::optional<std::string> head_of(const std::string& path, size_t bytes) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  std::string head(bytes, '\0');
  std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
  return head;
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_json_report(std::string_view head) {
  return head.starts_with("{\n  \"schema\": ") && has(head, "\n  \"exit\": ");
}

}  // namespace

bool is_own_onnx(const std::string& path) {
  constexpr size_t kUpToProducer = 32;
  const std::optional<std::string> head = head_of(path, kUpToProducer);
  return !head || has(*head, "lockstep");
}

bool is_own_model_report(const std::string& path) {
  const std::optional<std::string> head = head_of(path, kReportHead);
  return !head || is_json_report(*head) || has(*head, "<title>Lockstep: no verdict</title>") ||
         has(*head, R"(content="default-src 'none'; style-src 'unsafe-inline'">)");
}

bool is_own_batch_report(const std::string& path) {
  const std::optional<std::string> head = head_of(path, kReportHead);
  if (!head) return true;
  if (is_json_report(*head)) return has(*head, "\n  \"listing\": ") || has(*head, "\n  \"error\": ");
  return has(*head, "<title>Lockstep batch</title>") || has(*head, R"(<testsuite name="lockstep batch")") ||
         has(*head, R"(<testcase classname="lockstep" name="lockstep")");
}

}  // namespace lockstep
