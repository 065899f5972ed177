#include <algorithm>
#include <filesystem>
#include <map>

#include "app/batch/batch.h"
#include "core/files/mapped_file.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool is_shard_report(const std::string& name) {
  return name.starts_with("report.") && name.ends_with(".json") && name.find("-of-") != name.npos;
}

std::vector<fs::path> find_reports(const std::vector<std::string>& sources) {
  std::vector<fs::path> paths;
  for (const std::string& source : sources) {
    if (!fs::is_directory(source)) {
      paths.emplace_back(source);
      continue;
    }
    const size_t before = paths.size();
    for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
      if (is_shard_report(entry.path().filename())) paths.push_back(entry.path());
    }
    if (paths.size() == before) throw Error::bad_input("the folder {} holds no report of a shard", source);
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

void require_all_shards(const std::map<int, fs::path>& found, int count) {
  if (std::ssize(found) == count) return;
  int first_missing = 0;
  while (found.contains(first_missing)) ++first_missing;
  throw Error::bad_input("only {} of {} shards are here; {}/{} is missing", found.size(), count, first_missing, count);
}

}  // namespace

BatchReport run_job(const MergeJob& job) {
  require_own_reports(job.output, {});
  BatchReport merged;
  std::map<int, fs::path> found;
  int count = 0;
  for (const fs::path& path : find_reports(job.sources)) {
    BatchReport shard = parse_batch_report(MappedFile(path).view(), path);
    if (!found.empty() && (shard.listing != merged.listing || shard.shard.count != count)) {
      throw Error::bad_input("{} and {} are not shards of one batch: their models or shard counts differ",
                             found.begin()->second.string(), path.string());
    }
    if (const auto [first, is_new] = found.emplace(shard.shard.index, path); !is_new) {
      throw Error::bad_input("{} and {} are both shard {}", first->second.string(), path.string(), shard.shard.index);
    }
    merged.listing = shard.listing;
    count = shard.shard.count;
    for (ModelResult& model : shard.models) {
      for (std::string* file : {&model.output, &model.page}) {
        if (!file->empty()) *file = fs::relative(fs::absolute(path).parent_path() / *file, fs::absolute(job.output));
      }
      merged.models.push_back(std::move(model));
    }
  }
  require_all_shards(found, count);
  std::sort(merged.models.begin(), merged.models.end(),
            [](const ModelResult& a, const ModelResult& b) { return a.position < b.position; });
  make_folder(job.output);
  write_reports(merged, job.output);
  return merged;
}

}  // namespace lockstep
