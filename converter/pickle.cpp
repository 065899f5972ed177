#include "converter/pickle.h"

#include <bit>
#include <map>

#include "converter/walk/snapshot.h"
#include "mappings/python/builtins.h"

namespace lockstep {
namespace {

using Kind = SourceValue::Kind;

constexpr int kDeepestNesting = 64;
constexpr size_t kMostVisits = 1'000'000;
/// It takes (function, class, the function's arguments, attributes).
constexpr std::string_view kRebuildWithAttributes = "torch._tensor._rebuild_from_type_v2";
/// The function for a subclass that has no elements of its own, but other tensors among its attributes.
constexpr std::string_view kRebuildWrapper = "torch._utils._rebuild_wrapper_subclass";

/// The opcodes that protocols 2 to 4 use for containers, numbers, strings and tensors.
enum class Opcode : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  NewObj = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  True = 0x88,
  False = 0x89,
  Long1 = 0x8a,
  ShortBinUnicode = 0x8c,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
};

/// "torch.FloatStorage" or "torch.uint16"
std::optional<DType> dtype_named(std::string_view name) {
  if (!name.starts_with("torch.")) return std::nullopt;
  static const std::map<std::string_view, DType> kStorages = {
      {"Byte", DType::U8},          {"Char", DType::I8},
      {"Untyped", DType::U8},       {"storage.Untyped", DType::U8},
      {"ComplexFloat", DType::C64}, {"ComplexDouble", DType::C128}};
  name.remove_prefix(6);
  if (name.ends_with("Storage")) name.remove_suffix(7);
  const auto found = kStorages.find(name);
  return found != kStorages.end() ? found->second : parse_dtype(name);
}

bool is_understood(std::string_view name) {
  return name == "collections.OrderedDict" || name == "torch.Size" ||
         name.starts_with("torch._utils._rebuild_tensor_v") || name.starts_with("torch._utils._rebuild_parameter") ||
         name == kRebuildWithAttributes || name == "torch.Tensor" || name == "torch.nn.parameter.Parameter" ||
         name.starts_with("torch.jit._pickle.") || dtype_named(name);
}

/// A class or a function that is not understood. It stands for whatever is made of it too, which does no harm in the
/// attributes of a tensor, since those are dropped.
bool is_stranger(const SourceValue& value) {
  return value.kind() == Kind::Object && !is_understood(value.object().class_name);
}

/// A copy in which every `step`th real number, from the one at `first`, has the other sign.
Tensor with_signs_flipped(const Tensor& tensor, int64_t first, int64_t step) {
  const Tensor flipped = tensor.clone();
  const int64_t width = size_of(real_dtype(tensor.dtype()));
  for (int64_t end = (first + 1) * width; end <= tensor.byte_size(); end += step * width) {
    flipped.data<uint8_t>()[end - 1] ^= 0x80U;
  }
  return flipped;
}

/// Whether a tensor with these strides is contiguous, in PyTorch's sense.
bool is_row_major(const Dims& dims, const Dims& strides) {
  const Dims dense = dense_strides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] > 1 && strides[axis] != dense[axis]) return element_count(dims) == 0;
  }
  return true;
}

class Unpickler {
 public:
  Unpickler(const ZipArchive& archive, const std::string& name, bool with_elements, bool opens_wrappers = false)
      : archive_(archive),
        folder_(archive.root() + name + "/"),
        with_elements_(with_elements),
        opens_wrappers_(opens_wrappers),
        bytes_(archive.read(archive.root() + name + ".pkl")),
        rest_(bytes_.view) {}
  Unpickler(const Unpickler&) = delete;
  Unpickler& operator=(const Unpickler&) = delete;

  /// Containers may nest without end or hold themselves, so they are emptied one by one.
  ~Unpickler() {
    for (const SourceValue& container : containers_) {
      container.is_sequence() ? container.items().clear() : container.entries().clear();
    }
  }

  std::vector<StoredTensor> read() {
    for (auto opcode = Opcode(number(1)); opcode != Opcode::Stop; opcode = Opcode(number(1))) execute(opcode);
    std::vector<StoredTensor> tensors;
    collect(pop(), {}, 0, tensors);
    return tensors;
  }

 private:
  Error damaged(std::string_view what) const {
    return Error::bad_input("{} is damaged: its pickle {}", archive_.path(), what);
  }

  Error foreign(const SourceValue& stranger) const {
    return Error::bad_input("{} holds a pickled Python class, {}, where only tensors can be read", archive_.path(),
                            stranger.object().class_name);
  }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw damaged("ends early");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number(size_t size) {
    if (size > sizeof(uint64_t)) throw damaged("has a number beyond 64 bits");
    const std::string_view bytes = take(size);
    uint64_t value = 0;
    for (size_t i = size; i-- > 0;) value = value << 8U | static_cast<uint8_t>(bytes[i]);
    return value;
  }

  int64_t signed_number(size_t size) {
    const uint64_t bits = number(size);
    const size_t spare = 64 - 8 * size;
    return size == 0 ? 0 : static_cast<int64_t>(bits << spare) >> spare;
  }

  std::string line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return std::string(text);
  }

  SourceValues pop(size_t count) {
    if (count > stack_.size()) throw damaged("takes more than it has made");
    const SourceValues items(stack_.end() - static_cast<int64_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  SourceValue pop() { return pop(1).front(); }
  const SourceValue& top() { return stack_.emplace_back(pop()); }

  SourceValues pop_to_mark() {
    if (marks_.empty()) throw damaged("lacks a mark");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void push(SourceValue value) { stack_.push_back(std::move(value)); }
  void push_container(const SourceValue& container) { push(containers_.emplace_back(container)); }

  void push_global(const std::string& module, const std::string& name) {
    push(SourceValue::object({.class_name = module + "." + name}));
    if (is_stranger(top())) last_stranger_ = top();
  }

  void append(const SourceValues& items) {
    if (!is_stranger(top())) top().items().insert(top().items().end(), items.begin(), items.end());
  }

  void set_items(const SourceValues& items) {
    if (is_stranger(top())) return;
    for (size_t i = 0; i + 1 < items.size(); i += 2) top().entries().emplace_back(items[i], items[i + 1]);
  }

  void recall(uint64_t key) {
    if (!memo_.contains(key)) throw damaged("refers to something that it has not made");
    push(memo_[key]);
  }

  void execute(Opcode opcode) {
    switch (opcode) {
      case Opcode::Proto: take(1); return;
      case Opcode::Frame: take(8); return;
      case Opcode::Mark: return marks_.push_back(stack_.size());
      case Opcode::None: return push({});
      case Opcode::True: return push(true);
      case Opcode::False: return push(false);
      case Opcode::BinInt1: return push(number(1));
      case Opcode::BinInt2: return push(number(2));
      case Opcode::BinInt: return push(signed_number(4));
      case Opcode::Long1: return push(signed_number(number(1)));
      case Opcode::BinFloat: return push(std::bit_cast<double>(__builtin_bswap64(number(8))));
      case Opcode::BinUnicode: return push(std::string(take(number(4))));
      case Opcode::ShortBinUnicode: return push(std::string(take(number(1))));
      case Opcode::EmptyList: return push_container(SourceValue::list({}));
      case Opcode::EmptyDict: return push_container(SourceValue::dict({}));
      case Opcode::EmptyTuple: return push_container(SourceValue::tuple({}));
      case Opcode::Tuple1: return push_container(SourceValue::tuple(pop(1)));
      case Opcode::Tuple2: return push_container(SourceValue::tuple(pop(2)));
      case Opcode::Tuple3: return push_container(SourceValue::tuple(pop(3)));
      case Opcode::Tuple: return push_container(SourceValue::tuple(pop_to_mark()));
      case Opcode::Append: return append(pop(1));
      case Opcode::Appends: return append(pop_to_mark());
      case Opcode::SetItem: return set_items(pop(2));
      case Opcode::SetItems: return set_items(pop_to_mark());
      case Opcode::BinPut: memo_[number(1)] = top(); return;
      case Opcode::LongBinPut: memo_[number(4)] = top(); return;
      case Opcode::Memoize: memo_.emplace(memo_.size(), top()); return;
      case Opcode::BinGet: return recall(number(1));
      case Opcode::LongBinGet: return recall(number(4));
      // A storage stays the tuple that names it, and a state dict's metadata is dropped.
      case Opcode::BinPersId: return;
      case Opcode::Build: pop(); return;
      case Opcode::Global: {
        const std::string module = line();
        return push_global(module, line());
      }
      case Opcode::StackGlobal: {
        const SourceValues names = pop(2);
        return push_global(item(names, 0, Kind::Text).text(), item(names, 1, Kind::Text).text());
      }
      case Opcode::NewObj:
      case Opcode::Reduce: {
        const SourceValues call = pop(2);
        return reduce(item(call, 0, Kind::Object), item(call, 1, Kind::Tuple).items());
      }
      default:
        if (!last_stranger_.is_none()) throw foreign(last_stranger_);
        throw damaged(format_text("has the unknown opcode {}", static_cast<int>(opcode)));
    }
  }

  const SourceValue& item(const SourceValues& items, size_t index, Kind kind) const {
    if (index < items.size() && kind != Kind::Object && is_stranger(items[index])) throw foreign(items[index]);
    if (index >= items.size() || items[index].kind() != kind) throw damaged("describes a tensor wrongly");
    return items[index];
  }

  int64_t integer(const SourceValues& items, size_t index) const {
    const Expr& number = item(items, index, Kind::Number).number();
    if (number.type() != Expr::Type::Int) throw damaged("describes a tensor wrongly");
    return number.integer();
  }

  Dims dims(const SourceValues& items, size_t index) const {
    const SourceValues& numbers = item(items, index, Kind::Tuple).items();
    Dims dims;
    for (size_t i = 0; i < numbers.size(); ++i) dims.push_back(integer(numbers, i));
    return dims;
  }

  void reduce(const SourceValue& callable, const SourceValues& arguments) {
    if (is_stranger(callable)) return push(callable);
    const std::string& function = callable.object().class_name;
    if (function == kRebuildWithAttributes) {
      if (opens_wrappers_ && item(arguments, 0, Kind::Object).object().class_name == kRebuildWrapper)
        return push_inner_tensors(item(arguments, 3, Kind::Dict));
      if (is_stranger(item(arguments, 1, Kind::Object))) return push(arguments[1]);
      if (item(arguments, 0, Kind::Object).object().class_name == function) throw damaged("describes a tensor wrongly");
      return reduce(arguments[0], item(arguments, 2, Kind::Tuple).items());
    }
    if (function == "collections.OrderedDict") return push_container(SourceValue::dict({}));
    if (arguments.empty()) throw damaged("calls a function without its arguments");
    // The others wrap their first argument in a type that makes no difference here.
    if (!function.starts_with("torch._utils._rebuild_tensor")) return push(arguments[0]);
    const SourceValues& storage = item(arguments, 0, Kind::Tuple).items();
    const SourceValue& type =
        function.ends_with("v3") ? item(arguments, 6, Kind::Object) : item(storage, 1, Kind::Object);
    const std::optional<DType> dtype = dtype_named(type.object().class_name);
    if (is_stranger(type)) throw foreign(type);
    if (!dtype) throw damaged("describes a tensor wrongly");
    if (!with_elements_) return push(SourceValue(StoredTensor{Tensor(*dtype, dims(arguments, 2), nullptr)}));
    const std::string entry = folder_ + item(storage, 2, Kind::Text).text();
    StoredTensor stored = tensor_in_storage(archive_.read(entry), archive_.path() + "/" + entry, *dtype,
                                            dims(arguments, 2), dims(arguments, 3), integer(arguments, 1));
    if (const size_t bits = function.ends_with("v3") ? 7 : 6; bits < arguments.size() && !arguments[bits].is_none()) {
      stored.tensor = resolved(stored.tensor, item(arguments, bits, Kind::Dict).entries());
    }
    push(SourceValue(std::move(stored)));
  }

  void push_inner_tensors(const SourceValue& attributes) {
    SourceEntries inner = attributes.entries();
    std::erase_if(inner, [](const auto& entry) {
      return entry.second.kind() != Kind::Stored && entry.second.kind() != Kind::Dict;
    });
    push_container(SourceValue::dict(inner));
  }

  /// PyTorch leaves a conjugation or a negation pending, as a bit beside the storage.
  Tensor resolved(Tensor tensor, const SourceEntries& bits) const {
    for (const auto& [bit, is_set] : bits) {
      if (same_value(is_set, false)) continue;
      if (same_value(bit, "conj") && is_complex(tensor.dtype())) {
        tensor = with_signs_flipped(tensor, 1, 2);
      } else if (same_value(bit, "neg") && is_floating(real_dtype(tensor.dtype()))) {
        tensor = with_signs_flipped(tensor, 0, 1);
      } else {
        throw Error::unsupported("{} holds {} with the mark {}, which is not understood", archive_.path(), tensor, bit);
      }
    }
    return tensor;
  }

  void collect(const SourceValue& value, const std::string& path, int depth, std::vector<StoredTensor>& tensors) {
    if (depth > kDeepestNesting || ++visits_ > kMostVisits) throw damaged("nests too deeply or holds too much");
    if (is_stranger(value)) throw foreign(value);
    if (value.kind() == Kind::Stored) tensors.emplace_back(value.stored()).name = path.empty() ? "0" : path;
    const SourceValues parts = walk::parts_of(value);
    const SourceValues keys = walk::keys_of(value);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (is_stranger(keys[i])) throw foreign(keys[i]);
      if (keys[i].kind() > Kind::Text) throw damaged("has a key that is neither a string nor a number");
      collect(parts[i], path.empty() ? python_text(keys[i]) : path + "." + python_text(keys[i]), depth + 1, tensors);
    }
  }

  const ZipArchive& archive_;
  std::string folder_;
  bool with_elements_;
  bool opens_wrappers_;
  SharedBytes bytes_;
  std::string_view rest_;
  SourceValues stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, SourceValue> memo_;
  SourceValues containers_;
  SourceValue last_stranger_;
  size_t visits_ = 0;
};

}  // namespace

NamedTensors read_pickled_tensors(const ZipArchive& archive, const std::string& name, bool with_elements) {
  NamedTensors tensors;
  for (const StoredTensor& stored : Unpickler(archive, name, with_elements).read())
    tensors.push_back({stored.name, stored.tensor});
  return tensors;
}

std::vector<StoredTensor> read_stored_tensors(const ZipArchive& archive, const std::string& name) {
  return Unpickler(archive, name, true).read();
}

std::vector<StoredTensor> read_inner_tensors(const ZipArchive& archive, const std::string& name) {
  return Unpickler(archive, name, true, true).read();
}

StoredTensor tensor_in_storage(const SharedBytes& storage, const std::string& storage_name, DType dtype,
                               const Dims& dims, const Dims& strides, int64_t offset) {
  if (element_count(dims) == 0) return {Tensor(dtype, dims)};
  bool is_valid = dims.size() == strides.size() && offset >= 0;
  Expr extent = 1;
  for (size_t axis = 0; is_valid && axis < dims.size(); ++axis) {
    is_valid = strides[axis] >= 0;
    extent = extent + Expr(dims[axis] - 1) * strides[axis];
  }
  if (!is_valid)
    throw Error::bad_input("a tensor of the sizes {} cannot have the strides {} from {}", dims, strides, offset);
  StoredTensor stored{.storage = storage_name, .storage_offset = (Expr(offset) * size_of(dtype)).integer()};
  const SharedBytes bytes = storage.slice(stored.storage_offset, (extent * size_of(dtype)).integer());
  if (is_row_major(dims, strides)) {
    stored.tensor = bytes.as_tensor(dtype, dims);
  } else {
    stored.tensor = dense_copy(dtype, dims, strides, bytes.as_tensor(dtype, {extent.integer()}).data());
    stored.strides = strides;
  }
  return stored;
}

}  // namespace lockstep
