#include "converter/export/reader.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "converter/export/example_inputs.h"
#include "converter/export/formula.h"
#include "converter/export/lowering.h"
#include "converter/pickle.h"

namespace lockstep::exported {
namespace {

/// The newest schema that this reader was written for. Later minor versions only add to it.
constexpr int64_t kSchemaMajor = 8;
constexpr int64_t kSchemaMinor = 20;

/// Where PyTorch 2.7 kept the graph.
constexpr const char* kEarlyDocument = "serialized_exported_program.json";

constexpr int kDeepestNesting = 1000;

Json parse_json(std::string_view text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
    if (depth > kDeepestNesting) throw Error::bad_input("its JSON nests more than {} deep", kDeepestNesting);
    return true;
  });
}

/// The weights or the constants of an archive.
class TensorFolder {
 public:
  TensorFolder(const ZipArchive& archive, const std::string& model, const std::string& kind)
      : archive_(archive), folder_(archive.root() + "data/" + kind + "/") {
    if (const ZipEntry* config = archive.find(folder_ + model + "_" + kind + "_config.json")) {
      config_ = Json(parse_json(archive.read(*config).view).at("config"));
      return;
    }
    // Before PyTorch 2.9 they were all in one pickle, which 2.7 kept at the top.
    const std::string top = kind == "weights" ? "serialized_state_dict.pt" : "serialized_constants.pt";
    for (const std::string& file : {folder_ + model + ".pt", top}) {
      if (archive.find(file) == nullptr) continue;
      for (const StoredTensor& stored : unpickle(file)) pickled_.emplace(stored.name, stored);
    }
  }

  bool contains(const std::string& name) const { return config_.contains(name) || pickled_.contains(name); }

  SourceValue read(const std::string& name, bool trained) {
    if (pickled_.contains(name)) {
      StoredTensor stored = pickled_.at(name);
      stored.trained = trained;
      return SourceValue(std::move(stored));
    }
    const Json& entry = config_.at(name);
    const auto file = entry.at("path_name").get<std::string>();
    const Json& meta = entry.at("tensor_meta");
    SourceValue& shared = read_[file + meta.dump()];
    if (!shared.is_none()) return shared;
    if (entry.at("use_pickle") == true || meta.at("layout") != 7) {
      shared = SourceValue::object({.class_name = format_text("{}, which is no plain tensor", name), .path = name});
      if (meta.at("layout") == 7) add_inner_tensors(folder_ + file, shared);
      return shared;
    }
    StoredTensor stored = tensor_in_storage(archive_.read(folder_ + file), folder_ + file, dtype_of(meta.at("dtype")),
                                            integers(meta.at("sizes")), integers(meta.at("strides")),
                                            meta.at("storage_offset").at("as_int"));
    stored.name = name;
    stored.trained = trained && meta.at("requires_grad") == true;
    return shared = SourceValue(std::move(stored));
  }

 private:
  static Dims integers(const Json& numbers) {
    Dims dims;
    for (const Json& number : numbers) dims.push_back(number.at("as_int"));
    return dims;
  }

  /// An export computes on the tensors inside a subclass, and takes them out by name.
  void add_inner_tensors(const std::string& file, const SourceValue& subclass) const {
    const MappedFile inner(archive_.path() + "/" + file, std::string(archive_.read(file).view));
    for (StoredTensor& stored : read_inner_tensors(ZipArchive(inner), "data")) {
      SourceValue place = subclass;
      std::string_view rest = stored.name;
      for (size_t dot = rest.find('.'); dot != std::string_view::npos;
           rest.remove_prefix(dot + 1), dot = rest.find('.')) {
        SourceObject& owner = place.object();
        const std::string step(rest.substr(0, dot));
        if (owner.find(step) == nullptr)
          owner.attributes.emplace_back(step, SourceValue::object({owner.class_name, owner.path + "." + step}));
        place = *owner.find(step);
      }
      const std::string attribute(rest);
      stored.name = subclass.object().path + "." + stored.name;
      stored.storage = file + "/" + stored.storage;
      place.object().attributes.emplace_back(attribute, SourceValue(std::move(stored)));
    }
  }

  std::vector<StoredTensor> unpickle(const std::string& file) const {
    const MappedFile inner(archive_.path() + "/" + file, std::string(archive_.read(file).view));
    return read_stored_tensors(ZipArchive(inner), "data");
  }

  const ZipArchive& archive_;
  std::string folder_;
  Json config_;
  std::map<std::string, StoredTensor> pickled_;
  /// Tied weights have one file and one description.
  std::map<std::string, SourceValue> read_;
};

/// The paths of the leaves of PyTorch's description of a nested value.
class LeafPaths {
 public:
  explicit LeafPaths(const Json& module) : named_tuples_(module.value("treespec_namedtuple_fields", Json::object())) {}

  void add(const Json& tree, const std::string& path) {
    if (tree.at("type").is_null()) return paths.push_back(path.empty() ? "0" : path);
    const Json& children = tree.at("children_spec");
    const Json keys = keys_of(tree);
    for (size_t i = 0; i < children.size(); ++i) {
      const Json key = keys.is_array() && keys.size() == children.size() ? keys[i] : Json(i);
      const std::string step = key.is_string() ? key.get<std::string>() : key.dump();
      add(children.at(i), path.empty() ? step : path + "." + step);
    }
  }

  std::vector<std::string> paths;

 private:
  Json keys_of(const Json& tree) const {
    const Json& context = tree.at("context");
    if (!context.is_string()) return context;
    const auto text = context.get<std::string>();
    if (named_tuples_.contains(text)) return named_tuples_.at(text).at("field_names");
    return text.starts_with('[') ? parse_json(text) : Json();
  }

  Json named_tuples_;
};

/// The example's value of a size or an int.
int64_t hint_of(const Json& number) {
  if (number.contains("as_int")) return number.at("as_int").get<int64_t>();
  const Json& hint = number.at("as_expr").at("hint");
  return hint.is_null() ? 2 : std::max<int64_t>(hint.at("as_int").get<int64_t>(), 0);
}

/// States the inputs' types and what the export has assumed of their sizes.
class InputReader {
 public:
  explicit InputReader(Program& program) : program_(program) {}

  void add(const std::string& name, const Json& meta) {
    metas_.emplace_back(name, &meta);
    for (const Json& size : meta.at("sizes")) {
      if (!size.contains("as_expr")) continue;
      const auto text = size.at("as_expr").at("expr_str").get<std::string>();
      const std::optional<std::string> symbol = new_symbol_in(text);
      if (symbol && (text.starts_with("Symbol(") || text == *symbol))
        symbols_[*symbol] = Expr::size_symbol(*symbol, hint_of(size));
    }
  }

  /// Generated values are the example, since no other is known to suit the tensors.
  void add_int(const std::string& name, const Json& number) {
    const auto example = static_cast<double>(hint_of(number));
    program_.stated_inputs.push_back({name, {DType::I64, {}}, ValueRange{example, example + 1}});
  }

  void finish(const Json& archive) {
    for (const auto& [name, meta] : metas_) {
      TensorType type{dtype_of(meta->at("dtype")), {}};
      for (const Json& size : meta->at("sizes")) {
        type.shape.push_back(size.contains("as_int") ? Expr(size.at("as_int").get<int64_t>()) : dynamic_size(size));
      }
      program_.stated_inputs.push_back({name, type});
    }
    if (symbols_.empty()) return;
    for (const auto& [text, range] : archive.at("range_constraints").items()) {
      const std::optional<Expr> size = parse(text);
      if (!size) continue;
      // The export treats 0 and 1 as special, but PyTorch runs its graph at those sizes too.
      if (range.at("min_val") > 2) program_.size_conditions.push_back(ge(*size, range.at("min_val").get<int64_t>()));
      if (range.at("max_val").is_number())
        program_.size_conditions.push_back(le(*size, range.at("max_val").get<int64_t>()));
    }
    for (const Json& guard : archive.value("guards_code", Json::array())) add_guard(guard);
  }

 private:
  std::optional<Shape> shape_of(std::string path) const {
    for (int attempt = 0; attempt < 2; ++attempt) {
      for (const ModelInput& input : program_.stated_inputs) {
        if (input.name == path) return input.type.shape;
      }
      // The items of `*inputs` are named inputs_0, inputs_1 and so on.
      if (const size_t dot = path.find('.'); dot != std::string::npos) path[dot] = '_';
    }
    return std::nullopt;
  }

  /// `other` stands for the symbols that no input has as a size.
  std::optional<Expr> parse(const std::string& text,
                            const std::function<std::optional<Expr>(const std::string&)>& other = {}) const {
    const auto symbol = [&](const std::string& name) -> std::optional<Expr> {
      return symbols_.contains(name) ? symbols_.at(name) : other ? other(name) : std::nullopt;
    };
    return parse_formula(text, {symbol, [&](const std::string& path) { return shape_of(path); }});
  }

  std::optional<std::string> new_symbol_in(const std::string& text) const {
    std::optional<std::string> found;
    parse(text, [&](const std::string& name) { return found = name, Expr(1); });
    return found;
  }

  /// A size such as 2*s + 1, where no input has the size s, is a symbol itself, from which s follows.
  Expr dynamic_size(const Json& size) {
    const auto text = size.at("as_expr").at("expr_str").get<std::string>();
    if (const std::optional<Expr> known = parse(text); known && known->type() == Expr::Type::Int) return *known;
    const std::optional<std::string> root = new_symbol_in(text);
    const auto at = [&](const Expr& value) {
      return parse(text, [&](const std::string& name) { return name == root ? std::optional(value) : std::nullopt; });
    };
    const Expr own = Expr::size_symbol("size_" + root.value_or(""), hint_of(size));
    if (root && at(own) && at(0)->type() == Expr::Type::Int) {
      const Expr offset = *at(0);
      const Expr factor = *at(1) - offset;
      if (provably(gt(factor, 0)) && identical(*at(own), factor * own + offset)) {
        symbols_[*root] = floor_div(own - offset, factor);
        program_.size_conditions.push_back(eq(mod(own - offset, factor), 0));
        return own;
      }
    }
    throw Error::unsupported("an input has the size {}, which is not understood", text);
  }

  /// A guard that is not understood is sure to hold at the example's sizes, and at no others.
  void add_guard(const std::string& text) {
    if (text.find("size()") == std::string::npos) return;
    if (const std::optional<Expr> guard = parse(text)) return program_.size_conditions.push_back(to_bool(*guard));
    for (const auto& [name, size] : symbols_) program_.size_conditions.push_back(eq(size, *size.example()));
  }

  Program& program_;
  std::vector<std::pair<std::string, const Json*>> metas_;
  std::map<std::string, Expr> symbols_;
};

class ArchiveReader {
 public:
  ArchiveReader(const ZipArchive& archive, const std::string& model, const Json& document, SchemaFinder find_schema,
                Program& program)
      : document_(document),
        module_(document.at("graph_module")),
        program_(program),
        weights_(archive, model, "weights"),
        constants_(archive, model, "constants"),
        lowering_(program, find_schema) {}

  void read() {
    const Variables outputs = lowering_.inline_graph(module_.at("graph"), read_inputs());
    const Json& specs = module_.at("signature").at("output_specs");
    std::vector<std::pair<VariableId, VariableId>> updates;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Json& spec = specs.at(i);
      if (spec.contains("user_output") || spec.contains("loss_output")) program_.main.results.push_back(outputs[i]);
      if (spec.contains("user_input_mutation")) {
        const auto name = spec.at("user_input_mutation").at("user_input_name").get<std::string>();
        if (!user_inputs_.contains(name)) throw Error::bad_input("it changes {}, which is none of its inputs", name);
        updates.emplace_back(user_inputs_.at(name), lowering_.call("aten::clone", "", {outputs[i]}));
      }
      for (const std::string kind : {"buffer", "parameter"}) {
        if (!spec.contains(kind + "_mutation")) continue;
        const auto name = spec.at(kind + "_mutation").at(kind + "_name").get<std::string>();
        if (!state_.contains(name)) throw Error::bad_input("it changes {}, which it does not have", name);
        updates.emplace_back(state_.at(name), lowering_.call("aten::clone", "", {outputs[i]}));
      }
    }
    for (const auto& [target, value] : updates) lowering_.call("aten::copy_", "", {target, value});

    LeafPaths leaves(module_);
    leaves.add(tree("out_spec"), "");
    if (leaves.paths.size() == program_.main.results.size()) program_.output_names = leaves.paths;
  }

  std::vector<std::string> argument_names() const {
    const Json names = call_signature().value("forward_arg_names", Json());
    return names.is_array() ? names.get<std::vector<std::string>>() : std::vector<std::string>();
  }

 private:
  const Json& call_signature() const { return module_.at("module_call_graph").at(0).at("signature"); }
  Json tree(const char* name) const { return parse_json(call_signature().at(name).get<std::string>()).at(1); }

  /// The call's tree is a tuple of its positional arguments and its keyword arguments.
  std::vector<std::string> input_paths() const {
    const Json call = tree("in_spec").at("children_spec");
    const Json& positional = call.at(0).at("children_spec");
    const std::vector<std::string> names = argument_names();
    LeafPaths leaves(module_);
    for (size_t i = 0; i < positional.size(); ++i)
      leaves.add(positional.at(i), i < names.size() ? names[i] : to_string(i));
    leaves.add(call.at(1), "");
    return leaves.paths;
  }

  VariableId read_stored(const std::string& kind, const Json& spec) {
    const auto name = spec.at(kind + "_name").get<std::string>();
    TensorFolder& folder = weights_.contains(name) ? weights_ : constants_;
    if (!folder.contains(name)) throw Error::bad_input("the tensor {} is missing", name);
    return state_[name] = program_.add_constant(folder.read(name, kind == "parameter"), {SourceType::Kind::Tensor});
  }

  Variables read_inputs() {
    const std::vector<std::string> paths = input_paths();
    InputReader stated(program_);
    Variables inputs;
    for (const Json& spec : module_.at("signature").at("input_specs")) {
      if (!spec.is_object() || spec.empty()) throw Error::bad_input("an input has no kind");
      const std::string& kind = spec.begin().key();
      if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
        inputs.push_back(read_stored(kind, spec.at(kind)));
      } else if (kind == "user_input" || kind == "constant_input") {
        if (program_.parameters.size() == paths.size())
          throw Error::bad_input("its graph has more inputs than its signature");
        const Json& argument = spec.at(kind).at(kind == "user_input" ? "arg" : "value");
        inputs.push_back(add_parameter(paths[program_.parameters.size()], argument, stated));
      } else {
        inputs.push_back(program_.add_constant(SourceValue::object({.class_name = kind})));
      }
    }
    stated.finish(document_);
    return inputs;
  }

  VariableId add_parameter(const std::string& name, const Json& argument, InputReader& stated) {
    SourceParameter& parameter = program_.parameters.emplace_back(SourceParameter{name});
    const VariableId variable = program_.main.parameters.emplace_back(program_.add_variable());
    if (argument.contains("as_tensor")) {
      program_.variables[variable].type.kind = SourceType::Kind::Tensor;
      const auto value = argument.at("as_tensor").at("name").get<std::string>();
      stated.add(name, module_.at("graph").at("tensor_values").at(value));
      user_inputs_[value] = variable;
    } else if (argument.contains("as_sym_int")) {
      program_.variables[variable].type.kind = SourceType::Kind::Int;
      const auto value = argument.at("as_sym_int").at("as_name").get<std::string>();
      const Json& number = module_.at("graph").at("sym_int_values").at(value);
      stated.add_int(name, number);
      const auto [low, high] = allowed_range(name, number);
      lowering_.call("aten::sym_constrain_range", "",
                     {variable, program_.add_constant(low), program_.add_constant(high)});
    } else if (argument.is_object() && !argument.empty()) {
      parameter.default_value = literal_of(argument.begin().key(), argument.begin().value());
      parameter.fixed = true;
    }
    return variable;
  }

  /// The values of a dynamic int that the graph is right for. Under a guard that is no plain bound, only the example.
  std::pair<int64_t, int64_t> allowed_range(const std::string& path, const Json& number) const {
    const int64_t example = hint_of(number);
    if (!number.contains("as_expr")) return {example, example};
    // A guard names the argument that holds it, and `*inputs` are named inputs_0, inputs_1 and so on.
    const std::string source = "L['" + path.substr(0, path.find_first_of("._"));
    for (const std::string guard : document_.value("guards_code", Json::array())) {
      const size_t end = guard.find(' ');
      const bool is_bound =
          guard.find_first_of("<>") == end + 1 && guard.find_first_not_of("<>= -0123456789", end) == std::string::npos;
      if (guard.find(source) != std::string::npos && !is_bound) return {example, example};
    }
    const auto formula = number.at("as_expr").at("expr_str").get<std::string>();
    for (const auto& [symbol, range] : document_.at("range_constraints").items()) {
      if (formula != symbol && !formula.starts_with("Symbol('" + symbol + "'")) continue;
      const auto bound = [&](const char* side, int64_t none) {
        return range.at(side).is_number() ? range.at(side).get<int64_t>() : none;
      };
      return {bound("min_val", INT64_MIN), bound("max_val", INT64_MAX)};
    }
    return {example, example};
  }

  const Json& document_;
  const Json& module_;
  Program& program_;
  TensorFolder weights_;
  TensorFolder constants_;
  Lowering lowering_;
  std::map<std::string, VariableId> state_;
  /// By their names in the graph.
  std::map<std::string, VariableId> user_inputs_;
};

/// "model", unless the archive was packaged with other names.
std::string model_name(const ZipArchive& archive) {
  const std::string folder = archive.root() + "models/";
  if (archive.find(folder + "model.json") != nullptr || archive.find(kEarlyDocument) != nullptr) return "model";
  for (const ZipEntry& entry : archive.entries()) {
    if (entry.name.starts_with(folder) && entry.name.ends_with(".json")) {
      return entry.name.substr(folder.size(), entry.name.size() - folder.size() - 5);
    }
  }
  throw Error::bad_input("it holds no exported program");
}

}  // namespace
}  // namespace lockstep::exported

namespace lockstep {

void read_export(const ZipArchive& archive, SchemaFinder find_schema, Program& program) {
  using namespace exported;
  std::string versions;
  try {
    const std::string model = model_name(archive);
    const bool is_early = archive.find(kEarlyDocument) != nullptr;
    const Json document =
        parse_json(archive.read(is_early ? kEarlyDocument : archive.root() + "models/" + model + ".json").view);
    const std::pair<int64_t, int64_t> version(document.at("schema_version").at("major"),
                                              document.at("schema_version").at("minor"));
    if (version.first != kSchemaMajor || version.second > kSchemaMinor) {
      versions = format_text("It has version {}.{} of the export schema, and Lockstep reads {}.{}.", version.first,
                             version.second, kSchemaMajor, kSchemaMinor);
    }
    if (version.first != kSchemaMajor)
      throw Error::bad_input("its schema is too {}", version.first > kSchemaMajor ? "new" : "old");
    ArchiveReader reader(archive, model, document, find_schema, program);
    reader.read();
    program.example_inputs = read_example_inputs(archive, model, reader.argument_names(), program);
  } catch (const std::exception& cause) {
    const auto* own = dynamic_cast<const Error*>(&cause);
    if (own == nullptr && dynamic_cast<const Json::exception*>(&cause) == nullptr) throw;
    Error error(own != nullptr ? own->code() : ExitCode::BadInput,
                format_text("cannot read {}: {}", archive.path(), cause.what()));
    throw versions.empty() ? error : error.add_line(versions);
  }
}

}  // namespace lockstep
