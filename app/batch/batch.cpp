#include "app/batch/batch.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

#include "app/batch/fingerprint.h"
#include "app/batch/listing.h"
#include "app/batch/process.h"
#include "app/onnx_output.h"
#include "app/own_files.h"
#include "app/pretrained.h"
#include "app/source_files.h"
#include "core/files/checksum.h"
#include "core/files/mapped_file.h"
#include "core/files/output_file.h"
#include "core/system/machine.h"
#include "runtime/storage/lks_file.h"

// A model is converted into a work folder, its results are moved into place, and only then is its record
// written. So wherever a run is killed, the next one finds the model either finished or not begun.
namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRecordsFolder = ".lockstep";
constexpr size_t kLongestMessage = 4000;

bool has_option(const std::vector<std::string>& arguments, std::initializer_list<std::string_view> names) {
  return std::any_of(arguments.begin(), arguments.end(), [&](std::string_view word) {
    return std::find(names.begin(), names.end(), word.substr(0, word.find('='))) != names.end();
  });
}

bool writes_onnx(const std::vector<std::string>& arguments) {
  bool is_onnx = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string option =
        arguments[i] == "--to" && i + 1 < arguments.size() ? "--to=" + arguments[i + 1] : arguments[i];
    if (option.starts_with("--to=")) is_onnx = option == "--to=onnx";
  }
  return is_onnx;
}

bool is_verified(const MappedFile& file) {
  try {
    return read_verification(file).has_value();
  } catch (const Error&) {
    return false;
  }
}

std::string converted_name(const std::string& name, bool is_onnx) { return name + (is_onnx ? ".onnx" : ".lks"); }

std::string model_report_name(const std::string& name, std::string_view extension) {
  return format_text("reports/{}.{}", name, extension);
}

/// What `work` gives, or else the result of a model that fails with what it throws.
template <typename Work>
ModelResult result_of(Work work) {
  try {
    return work();
  } catch (const Error& error) {
    return {.exit = error.code(), .message = error.what()};
  } catch (const std::exception& error) {
    return {.exit = ExitCode::Internal, .message = error.what()};
  }
}

/// One model's part of the output folder, which it holds locked against other runs that share the folder.
class Workplace {
 public:
  Workplace(const fs::path& output, const ListedModel& model, bool is_onnx)
      : output_(output),
        name_(model.name),
        is_onnx_(is_onnx),
        home_(output / kRecordsFolder / checksum_of(model.name)) {
    fs::create_directories(home_);
    lock_ = Descriptor(open((home_ / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    // Some network file systems have no locks. One run at a time is still safe there.
    while (lock_ && flock(lock_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
    fs::remove_all(work());
  }

  fs::path work() const { return home_ / "work"; }
  /// Under its final name, since an ONNX model names the file of its weights.
  fs::path work_file() const { return work() / fs::path(converted()).filename(); }
  fs::path destination() const { return output_ / converted(); }

  /// The last result, if it came from the same sources and its files are still as they were written.
  std::optional<ModelResult> recall(const std::string& sources) const {
    try {
      const BatchReport record = parse_batch_report(MappedFile(home_ / "record.json").view(), "the record");
      if (record.models.size() == 1 && record.listing == seal(sources, record.models[0])) return record.models[0];
    } catch (const Error&) {
      // A missing or damaged record only means that the model is converted again.
    }
    return std::nullopt;
  }

  /// Takes an earlier run's file out of the place where a verified one is expected, unless it is one.
  void set_aside_unverified() const {
    const std::optional<MappedFile> earlier = map_if_readable(destination());
    if (earlier && (is_onnx_ ? fs::exists(unverified_mark()) : !is_verified(*earlier)))
      fs::rename(destination(), output_ / unverified());
  }

  /// For a model that has failed. Whatever an earlier file passed, it does not stand for the model as it is now.
  void set_aside_earlier(ModelResult& result) const {
    set_aside_unverified();
    if (fs::is_regular_file(destination())) fs::rename(destination(), output_ / stale());
    if (fs::exists(output_ / stale()))
      result.warnings.push_back(format_text("An earlier run's file is now {}.", stale()));
    if (fs::exists(output_ / unverified()))
      result.warnings.push_back(format_text("An earlier run's file, which was not verified, is now {}.", unverified()));
  }

  /// Moves the work folder's files into place, and names them in `result`.
  void publish(ModelResult& result) const {
    fs::remove(home_ / "record.json");
    if (result.exit == ExitCode::Done) {
      // The model goes first and comes last, so that it never lies beside another's weights.
      if (!companions().empty()) fs::remove(destination());
      for (const std::string& earlier : {stale(), unverified()}) fs::remove(output_ / earlier);
      for (const std::string& companion : companions()) move(fs::path(companion).filename(), companion);
      fs::remove(unverified_mark());
      if (is_onnx_ && result.verdict.empty()) write_file(unverified_mark(), "");
      result.output = move(work_file().filename(), converted());
    }
    result.page = move("report.html", model_report_name(name_, "html"));
    move("report.json", model_report_name(name_, "json"));
  }

  void remember(const std::string& sources, const ModelResult& result) const {
    write_file(work() / "record.json", render_json(BatchReport{.listing = seal(sources, result), .models = {result}}));
    fs::rename(work() / "record.json", home_ / "record.json");
  }

 private:
  std::string converted() const { return converted_name(name_, is_onnx_); }
  std::string stale() const { return converted() + ".stale"; }
  std::string unverified() const { return converted() + ".unverified"; }
  std::vector<std::string> companions() const {
    return is_onnx_ ? companions_of_onnx(converted()) : std::vector<std::string>();
  }
  /// A `.lks` file says so itself.
  fs::path unverified_mark() const { return home_ / "unverified"; }

  std::string seal(const std::string& sources, const ModelResult& result) const {
    std::string checksums = file_checksum(output_ / result.output) + file_checksum(output_ / result.page);
    for (const std::string& companion : companions()) checksums += file_checksum(output_ / companion);
    return checksum_of(sources + checksums);
  }

  /// Gives `target`. Where there is no such file it gives nothing, and removes what an earlier run left there.
  std::string move(const fs::path& file, const std::string& target) const {
    if (!fs::exists(work() / file)) {
      fs::remove(output_ / target);
      return {};
    }
    fs::create_directories((output_ / target).parent_path());
    fs::rename(work() / file, output_ / target);
    return target;
  }

  fs::path output_;
  std::string name_;
  bool is_onnx_;
  fs::path home_;
  Descriptor lock_;
};

std::string end_of_log(const fs::path& path) {
  const MappedFile log(path);
  std::string_view text = log.view();
  text = text.substr(0, text.find_last_not_of('\n') + 1);
  if (text.starts_with("error: ")) text.remove_prefix(7);
  return std::string(text.substr(text.size() - std::min(text.size(), kLongestMessage)));
}

class Batch {
 public:
  Batch(const BatchJob& job, const Listing& listing, int jobs)
      : job_(job),
        listing_(listing),
        output_(fs::absolute(job.output)),
        build_(build_checksum(job.program)),
        jobs_(jobs) {
    std::error_code ignored;
    for (const ListedModel& model : listing.models)
      sources_.insert(fs::weakly_canonical(fs::path(listing.folder) / model.path, ignored));
  }

  /// Throws where one of the model's files would replace another's.
  void require_own_files(int position) const {
    const ListedModel& model = listing_.models[position];
    for (const std::string_view extension : {"html", "json"}) {
      const fs::path report = output_ / model_report_name(model.name, extension);
      if (!is_own_model_report(report)) throw foreign_file_error(report);
    }
    const fs::path onnx = output_ / converted_name(model.name, true);
    if (writes_onnx(arguments_of(model)) && !is_own_onnx(onnx)) throw foreign_file_error(onnx);
  }

  ModelResult process(int position) const {
    const ListedModel& model = listing_.models[position];
    ModelResult result = result_of([&] { return bring_up_to_date(model); });
    result.position = position;
    result.path = model.path;
    return result;
  }

 private:
  std::vector<std::string> arguments_of(const ListedModel& model) const {
    std::vector<std::string> arguments = job_.arguments;
    if (!has_option(model.arguments, {"--input", "--inputs"})) {
      arguments.insert(arguments.end(), job_.input_arguments.begin(), job_.input_arguments.end());
    }
    arguments.insert(arguments.end(), model.arguments.begin(), model.arguments.end());
    return arguments;
  }

  ModelResult bring_up_to_date(const ListedModel& model) const {
    const std::vector<std::string> arguments = arguments_of(model);
    const Workplace place(output_, model, writes_onnx(arguments));
    if (sources_.contains(fs::weakly_canonical(place.destination()))) {
      throw Error::bad_input("cannot write {}: it is one of the batch's models", place.destination().string())
          .add_line("Give the batch a folder of its own to write to.");
    }
    ModelResult result = result_of([&] { return recall_or_convert(model, arguments, place); });
    if (result.exit != ExitCode::Done) place.set_aside_earlier(result);
    return result;
  }

  ModelResult recall_or_convert(const ListedModel& model, const std::vector<std::string>& arguments,
                                const Workplace& place) const {
    if (has_option(model.arguments, {"-o", "--output", "--json", "--html", "--junit", "-h", "--help"})) {
      throw Error::bad_input(
          "the batch names its own files, so a manifest's line takes no -o, --json, --html or --junit");
    }
    const std::string sources = build_ + fingerprint(listing_.folder, model.path, arguments);
    // Only the Hub knows whether a name still stands for the same model.
    if (std::optional<ModelResult> known =
            job_.force || is_hub_name(model.path) ? std::nullopt : place.recall(sources)) {
      known->cached = true;
      return *known;
    }
    if (!has_option(arguments, {"--no-verify"})) place.set_aside_unverified();
    fs::create_directory(place.work());
    ModelResult result = convert(model, arguments, place);
    place.publish(result);
    // A time-out or a lack of memory says more of the machine than of the model, so it is tried again.
    if (result.exit != ExitCode::Internal) place.remember(sources, result);
    fs::remove_all(place.work());
    return result;
  }

  ModelResult convert(const ListedModel& model, const std::vector<std::string>& arguments,
                      const Workplace& place) const {
    const fs::path work = place.work();
    ProcessRequest request{.folder = listing_.folder,
                           .log = work / "log",
                           .timeout_seconds = job_.timeout_seconds,
                           .memory_bytes = job_.memory_bytes.value_or(usable_memory_bytes() / jobs_)};
    request.command = {job_.program,
                       "convert",
                       model.path.starts_with('-') ? "./" + model.path : model.path,
                       "--quiet",
                       "-o",
                       place.work_file(),
                       "--json",
                       work / "report.json",
                       "--threads",
                       to_string(std::max(1, usable_cores() / jobs_))};
    if (!has_option(arguments, {"--no-verify"})) request.command.push_back("--html=" + (work / "report.html").string());
    request.command.insert(request.command.end(), arguments.begin(), arguments.end());

    const ProcessEnd end = run_limited(request);
    ModelResult result{.exit = end.exit, .message = end.fault, .seconds = end.seconds};
    if (end.fault.empty() && fs::exists(work / "report.json")) {
      read_conversion_report(MappedFile(work / "report.json").view(), result);
    } else if (const std::string said = end_of_log(request.log); !said.empty()) {
      result.message += (end.fault.empty() ? "" : "\n") + said;
    }
    if (result.exit == ExitCode::Done && !fs::exists(place.work_file())) {
      throw Error::internal("the conversion ended without a result");
    }
    if (result.exit == ExitCode::Internal) result.verdict.clear();
    return result;
  }

  const BatchJob& job_;
  const Listing& listing_;
  fs::path output_;
  std::string build_;
  int jobs_;
  std::set<fs::path> sources_;
};

std::string checksum_of_listing(const Listing& listing) {
  std::string text;
  for (const ListedModel& model : listing.models) text += format_text("{} {}\n", model.path, model.arguments);
  return checksum_of(text);
}

}  // namespace

std::vector<std::string> files_read_by(const BatchJob& job) {
  std::vector<std::string> files = {job.source};
  if (std::error_code ignored; fs::is_other(job.source, ignored)) return files;
  Listing listing;
  try {
    listing = list_models(job.source, job.output);
  } catch (const Error&) {
    return files;  // The job will say why, in its reports too.
  }
  for (const ListedModel& model : listing.models) {
    std::vector<std::string> arguments = job.arguments;
    for (const std::vector<std::string>& more : {job.input_arguments, model.arguments}) {
      arguments.insert(arguments.end(), more.begin(), more.end());
    }
    for (std::string& file : source_files(listing.folder, model.path, arguments)) files.push_back(std::move(file));
  }
  return files;
}

BatchReport run_job(const BatchJob& job, const Progress& progress) {
  const Listing listing = list_models(job.source, job.output);
  make_folder(job.output);
  require_own_reports(job.output, job.shard);
  std::vector<int> positions;
  for (int position = job.shard.index; position < std::ssize(listing.models); position += job.shard.count) {
    positions.push_back(position);
  }
  const auto total = static_cast<int>(positions.size());
  const int jobs = std::clamp(job.jobs.value_or(usable_cores() / 2), 1, std::max(total, 1));
  const Batch batch(job, listing, jobs);
  for (const int position : positions) batch.require_own_files(position);

  BatchReport report{.listing = checksum_of_listing(listing), .shard = job.shard};
  report.models.resize(positions.size());
  std::atomic<int> next = 0;
  std::atomic<int> done = 0;
  std::mutex progress_mutex;
  const auto work = [&] {
    for (int index = next++; index < total; index = next++, ++done) {
      if (const std::scoped_lock lock(progress_mutex); progress)
        progress(done, total, listing.models[positions[index]].path);
      report.models[index] = batch.process(positions[index]);
    }
  };
  {
    std::vector<std::jthread> workers;
    while (std::ssize(workers) < jobs) workers.emplace_back(work);
  }
  write_reports(report, job.output);
  return report;
}

}  // namespace lockstep
