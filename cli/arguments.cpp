#include <filesystem>

#include "cli/options.h"
#include "writer/translate.h"

// The commands, and how their arguments become jobs.
namespace lockstep::cli {
namespace {

constexpr int kMostRuns = 10'000'000;
constexpr int kMostJobs = 1024;
constexpr double kYearSeconds = 365.0 * 24 * 3600;

Option model_argument(std::string& path, std::string help) {
  return required(text("MODEL", "FILE", path, std::move(help)));
}

Option junit_option(OutputOptions& output) { return text("--junit", "FILE", output.junit, "Write a JUnit report"); }

/// `options`, which also note what they take as arguments for another process.
Options forwarding(Options options, std::vector<std::string>& arguments) {
  for (Option& option : options) {
    option.take = [original = option, &arguments](const std::string& value) {
      original.take(value);
      arguments.push_back(original.long_name());
      if (original.value.empty()) return;
      arguments.back() += "=" + (original.takes_path() ? std::filesystem::absolute(value).string() : value);
    };
  }
  return options;
}

Shard parse_shard(std::string_view text) {
  const size_t slash = text.find('/');
  try {
    const int count = parse_number(slash == text.npos ? "" : text.substr(slash + 1), 1);
    return {parse_number(text.substr(0, slash), 0, count - 1), count};
  } catch (const Error&) {
    throw Error::bad_input("I/N with I from 0 to N-1, such as 0/4");
  }
}

void set_option(std::map<std::string, std::string>& options, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) throw Error::bad_input("KEY=VALUE");
  options[text.substr(0, equals)] = text.substr(equals + 1);
}

/// Holds a job of each kind for the options to fill. The command that is given then becomes the invocation.
Option caller_option(std::string& caller) {
  return text("--caller", "FDS", caller, "For the Python package: where it serves live models and data");
}

class Arguments {
 public:
  Invocation parse(int argc, const char* const* argv) {
    commands_ = {convert(), verify(), record(), run(),      inspect(),   bench(),
                 batch(),   merge(),  ops(),    selftest(), completion()};
    if (std::string text = dispatch(commands_, argc, argv); !text.empty()) return {PrintJob{std::move(text)}};
    return invocation_;
  }

 private:
  OutputOptions& output() { return invocation_.output; }

  template <typename Job>
  std::function<void()> choosing(const Job& job) {
    return [this, &job] { invocation_.job = job; };
  }

  /// The groups of `convert` and `verify`, after the command's own.
  std::vector<OptionGroup> checked_groups(Options own, CheckedJob& job) {
    const Option expect =
        tensor_files("--expect", job.expect_files, "Recorded outputs as the reference, one for each --inputs");
    const Options reports = {
        text("--html", "FILE", output().html, "Write a report as one page"),
        junit_option(output()),
        text("--repro", "DIR", job.verify.repro_folder, "On a mismatch, write the smallest failing piece here"),
    };
    own.push_back(caller_option(job.caller));
    return {
        {"Options", std::move(own)},
        {"Model", input_options(job.model) + source_options(job.model) + pretrained_options(job.pretrained)},
        {"Verification", comparison_options(job) + gradient_options(job.verify.gradients, job.cotangents_file) +
                             Options{needing("--inputs", expect)}},
        {"Runtime", runtime_options(job.runtime)},
        {"Reports", output_options(output()) + reports},
    };
  }

  void require_something_to_verify(const ConvertJob& job) {
    const VerifyOptions& verify = job.verify;
    const bool asks_for_verification = verify.rtol || verify.atol || verify.budget.is_given() || verify.trials ||
                                       (verify.gradients && !job.writes_onnx()) || verify.edge_values ||
                                       verify.layers || !verify.repro_folder.empty() || !job.expect_files.empty() ||
                                       !output().html.empty();
    if (job.skip_verify && asks_for_verification) {
      throw Error::bad_input("--no-verify cannot go with an option of verify, such as --rtol, --grad or --html");
    }
  }

  static Options format_options(ConvertJob& job) {
    return {
        text("--to", "lks|onnx", job.format,
             "The format to write (default: lks, unless the output's name ends in .onnx)"),
        number("--opset", "N", job.opset, int{writer::kOldestOpset}, int{writer::kNewestOpset},
               format_text("ONNX's opset (default: {})", writer::kDefaultOpset)),
        {"--precision", "f16|bf16|int8|int4",
         "Fewer bits inside, within a budget such as --min-sqnr; --inputs calibrates",
         [&job](const std::string& name) { job.precision = parse_precision(name); }},
    };
  }

  static void check_precision(const ConvertJob& job) {
    if (job.skip_verify || job.verify.gradients || !job.expect_files.empty())
      throw Error::bad_input("--precision cannot go with --no-verify, --grad or --expect");
    if (!job.verify.budget.is_given() && !job.verify.rtol && !job.verify.atol) {
      throw Error::bad_input("--precision loses some accuracy, so it needs a budget")
          .add_line("Give --min-sqnr, --min-cosine, --min-top1 or a tolerance, as in --min-sqnr 30.");
    }
  }

  static void settle_format(ConvertJob& job) {
    if (job.opset && !job.writes_onnx()) throw Error::bad_input("--opset needs --to onnx");
    if (job.writes_onnx() && !job.cotangents_file.empty()) {
      throw Error::bad_input(
          "--cotangents cannot go with --to onnx: the file computes the gradients of its outputs' sum")
          .add_line("Weigh the outputs in the model, with the weights as further inputs.");
    }
    job.verify.unit_cotangents = job.writes_onnx();
  }

  Command convert() {
    Options own = {
        model_argument(convert_.model.path,
                       "TorchScript, a torch.export archive, ONNX, a folder of transformers or timm, or hf:NAME; for "
                       "ONNX or fewer bits, a .lks file too"),
        text("-o,--output", "FILE", convert_.output, "The file to write (default: beside the model)"),
        flag("--no-verify", convert_.skip_verify, "Write the file without comparing it with its source"),
    };
    return {"convert",
            "Convert a model to a .lks or ONNX file, which is written only if it verifies",
            checked_groups(std::move(own) + format_options(convert_), convert_),
            {"lockstep convert net.onnx", "lockstep convert hf:distilbert/distilgpt2",
             "lockstep convert net.pt -o net.lks --input 'f32[batch=2,3,224,224]'",
             "lockstep convert bert.pt --input 'ids=i64[batch=2,seq=16]:0..30522' --input 'mask=i64[batch,seq]'"},
            [this] {
              settle_format(convert_);
              if (convert_.precision) check_precision(convert_);
              require_something_to_verify(convert_);
              invocation_.job = convert_;
            }};
  }

  Command verify() {
    Options own = {
        model_argument(verify_.model.path, "The reference; with --expect, the model to check"),
        text("OTHER", "FILE", verify_.other, "A model of any format or a .lks file (default: MODEL, converted)"),
        tensor_files("--actual", verify_.actual_files,
                     "What a device gave, as the other side: one file for each --inputs"),
        text("--engine", "NAME", verify_.engine,
             "What runs the other side: native (default), onnxruntime, openvino, or that of a plug-in or a package"),
        needing("--engine", {.names = "--engine-option",
                             .value = "KEY=VALUE",
                             .help = "A setting of an engine that is not built in, such as device=GPU",
                             .take = [this](const std::string& text) { set_option(verify_.engine_options, text); },
                             .repeats = true}),
        needing("--engine", number("--timeout", "S", verify_.timeout_seconds, 0.001, kYearSeconds,
                                   "Seconds for each answer of an engine from a Python package (default: 600)")),
    };
    return {"verify",
            "Compare a model with its conversion, with another model or with recorded outputs",
            checked_groups(std::move(own), verify_),
            {"lockstep verify net.pt --input 'f32[batch=2,3,224,224]' --grad 1",
             "lockstep verify net.pt net.onnx --engine onnxruntime --html report.html",
             "lockstep verify net.onnx int8.onnx --engine onnxruntime --inputs images --min-cosine 0.99",
             "lockstep verify net.pt --inputs in.npz --actual dump.npz",
             "lockstep verify net.lks --inputs in.npz --expect out.npz --atol 1e-5"},
            choosing(verify_)};
  }

  Command record() {
    const Options own = {
        model_argument(record_.model.path, "TorchScript, a torch.export archive or ONNX"),
        required(
            text("-o,--output", "FILE", record_.output, "The safetensors file to write; a folder for many inputs")),
        text("--reference-device", "NAME", record_.device, "Where LibTorch runs: cpu (default), cuda or cuda:N"),
        threads_option(record_.threads),
        number("--seed", "N", record_.seed, uint64_t{0}, UINT64_MAX, "For random ops (default: 0)"),
        caller_option(record_.caller),
    };
    return {"record",
            "Write a model's outputs and intermediates, for use where it cannot run",
            {{"Options", own},
             {"Model", input_options(record_.model) + source_options(record_.model)},
             {"Reports", output_options(output())}},
            {"lockstep record net.pt --inputs in.npz -o expected.safetensors",
             "lockstep verify net.lks --inputs in.npz --expect expected.safetensors"},
            choosing(record_)};
  }

  Command run() {
    const Options own = {
        model_argument(run_.model, "A .lks file"),
        text("--inputs", "FILE", run_.inputs, "Tensors by input name or position: safetensors, .npz, .npy or .pb"),
        required(text("-o,--output", "FILE", run_.output, "The safetensors file to write")),
        text("--state", "FILE", run_.state, "The state before the call (default: as saved in the model)"),
        text("--state-out", "FILE", run_.state_out, "Write the state after the call"),
    };
    return {"run",
            "Run a .lks file once, without PyTorch",
            {{"Options", own + gradient_options(run_.gradients, run_.cotangents)},
             {"Runtime", runtime_options(run_.runtime)},
             {"Reports", output_options(output())}},
            {"lockstep run net.lks --inputs image.npy -o result.safetensors",
             "lockstep run net.lks --inputs in.npz -o out.safetensors --grad 1 --wrt params --device cuda"},
            choosing(run_)};
  }

  Command inspect() {
    const Options own = {
        model_argument(inspect_.model.path, "A model of any format, or a .lks file"),
        flag("--all", output().all, "Show the whole graph, however long"),
        plugin_option(inspect_.runtime),
    };
    return {"inspect",
            "Show a model's signature, its operators, what is unsupported, and the graph",
            {{"Options", own},
             {"Model", input_options(inspect_.model) + source_options(inspect_.model)},
             {"Reports", output_options(output())}},
            {"lockstep inspect net.pt2", "lockstep inspect net.lks --all"},
            choosing(inspect_)};
  }

  Command bench() {
    const Options own = {
        model_argument(bench_.model.path, "A .lks file, or a model to convert in memory"),
        number("--runs", "N", bench_.runs, 1, kMostRuns, "Timed runs (default: as many as fill a second)"),
        number("--warmup", "N", bench_.warmup, 0, kMostRuns, "Untimed runs after the first (default: 3)"),
        flag("--all", output().all, "Show every step, not the slowest alone"),
    };
    const Option trace = text("--trace", "FILE", output().trace, "Write the steps as a trace that Perfetto opens");
    return {
        "bench",
        "Measure latency, memory and the time of each op",
        {{"Options", own + gradient_options(bench_.gradients)},
         {"Model", input_options(bench_.model) + source_options(bench_.model)},
         {"Runtime", runtime_options(bench_.runtime)},
         {"Reports", output_options(output()) + Options{trace}}},
        {"lockstep bench net.lks --threads 2", "lockstep bench net.lks --input 'f32[8,3,224,224]' --trace trace.json"},
        choosing(bench_)};
  }

  Command batch() {
    const Options own = {
        required(text("SOURCE", "FILE", batch_.source,
                      "A folder tree, or a manifest with a model and its arguments a line")),
        required(text("-o,--output", "DIR", batch_.output, "The folder for the converted files and the reports")),
        number("-j,--jobs", "N", batch_.jobs, 1, kMostJobs, "Models at once (default: one for every two cores)"),
        {"--shard", "I/N", "Take every Nth model, from the Ith; I counts from 0",
         [this](const std::string& shard) { batch_.shard = parse_shard(shard); }},
        number("--timeout", "S", batch_.timeout_seconds, 0.001, kYearSeconds, "Seconds for each model (default: 3600)"),
        {"--memory", "GIB", "Memory for each model (default: an even share of the machine's)",
         [this](const std::string& size) {
           batch_.memory_bytes = static_cast<int64_t>(parse_number(size, 0.001, 1e6) * 0x1p30);
         }},
        flag("--force", batch_.force, "Convert even what is unchanged"),
    };
    const Options for_each_model =
        Options{flag("--no-verify", each_.skip_verify, "Convert without comparing")} + format_options(each_) +
        source_options(each_.model) + pretrained_options(each_.pretrained) + comparison_options(each_) +
        gradient_options(each_.verify.gradients, each_.cotangents_file) + runtime_options(each_.runtime);
    return {"batch",
            "Convert and verify many models, each in a process of its own, skipping what is unchanged",
            {{"Options", own},
             {"For each model", forwarding(input_options(each_.model), batch_.input_arguments) +
                                    forwarding(for_each_model, batch_.arguments)},
             {"Reports", output_options(output()) + Options{junit_option(output())}}},
            {"lockstep batch models -o converted --jobs 4",
             "lockstep batch models.txt -o converted --shard 0/8 --junit shard0.xml"},
            [this] {
              settle_format(each_);
              require_something_to_verify(each_);
              parse_input_specs(each_.model.input_specs);
              open_runtime(each_.runtime);
              batch_.program = std::filesystem::read_symlink("/proc/self/exe");
              invocation_.job = batch_;
            }};
  }

  Command merge() {
    const Options own = {
        required(texts("SHARDS", "FILE", merge_.sources, "The shards' JSON reports, or folders that hold them")),
        required(text("-o,--output", "DIR", merge_.output, "The folder for the merged reports")),
    };
    return {"merge",
            "Merge the reports of a batch's shards into one",
            {{"Options", own}, {"Reports", output_options(output()) + Options{junit_option(output())}}},
            {"lockstep merge converted -o converted", "lockstep merge shard0 shard1 -o merged --junit all.xml"},
            choosing(merge_)};
  }

  Command ops() {
    const Options own = {
        text("FILTER", "TEXT", catalogue_.filter, "Only names that contain this"),
        flag("--markdown", output().markdown, "Print the source operators as a Markdown page"),
    };
    return {"ops",
            "List the native ops with their dtypes on each device, and the source operators mapped",
            {{"Options", own}, {"Runtime", device_options(catalogue_.runtime)}, {"Reports", output_options(output())}},
            {"lockstep ops pool", "lockstep ops --plugin libmine.so --device mine"},
            choosing(catalogue_)};
  }

  Command selftest() {
    return {"selftest",
            "Check every op and dtype that a device declares against the plain CPU kernel",
            {{"Options", {texts("OPS", "NAME", selftest_.ops, "Only these ops")}},
             {"Runtime", device_options(selftest_.runtime)},
             {"Reports", output_options(output())}},
            {"lockstep selftest --device cuda", "lockstep selftest reciprocal --plugin libmine.so --device mine"},
            choosing(selftest_)};
  }

  Command completion() {
    return {"completion",
            "Print a shell's completion script",
            {{"Options", {required(text("SHELL", "bash|zsh|fish", shell_, "bash, zsh or fish"))}}},
            {"source <(lockstep completion bash)"},
            [this] { invocation_.job = PrintJob{completion_script(commands_, shell_)}; }};
  }

  std::vector<Command> commands_;
  Invocation invocation_;
  ConvertJob convert_;
  VerifyJob verify_;
  RecordJob record_;
  RunJob run_;
  InspectJob inspect_;
  BenchJob bench_;
  BatchJob batch_;
  /// What a batch asks of each model. It is only checked here, so that a wrong option fails once and at once.
  ConvertJob each_;
  MergeJob merge_;
  CatalogueJob catalogue_;
  SelftestJob selftest_;
  std::string shell_;
};

}  // namespace

Invocation parse_arguments(int argc, const char* const* argv) { return Arguments().parse(argc, argv); }

}  // namespace lockstep::cli
