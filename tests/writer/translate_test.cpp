#include <algorithm>
#include <cmath>
#include <filesystem>

#include "app/selftest/cases.h"
#include "core/files/mapped_file.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/linalg/ops.h"
#include "ops/movement/ops.h"
#include "ops/pooling/ops.h"
#include "ops/product/ops.h"
#include "ops/recurrent/compose.h"
#include "ops/reduction/ops.h"
#include "ops/resampling/compose.h"
#include "ops/special/ops.h"
#include "ops/structure/ops.h"
#include "runtime/execution/interpreter.h"
#include "tests/support/native_models.h"
#include "tests/writer/written.h"

namespace lockstep {
namespace {

using Translate = WithOnnxRuntime;

const Expr kN = Expr::size_symbol("n", 4);
const Expr kM = Expr::size_symbol("m", 3);
const TensorType kVector = {DType::F32, {kN}};

Tensor noise(const Dims& dims, DType dtype = DType::F32) {
  static std::mt19937 random(0);
  return random_tensor(dtype, dims, random);
}

int64_t count_nodes(const Model& model, std::string_view type) {
  return std::ranges::count(translated(model).graph.nodes, type, &writer::OnnxNode::type);
}

void expect_as_native(const Model& model, const std::vector<std::vector<Tensor>>& calls, double tolerance = 1e-5) {
  const Written written(model);
  for (const std::vector<Tensor>& inputs : calls) {
    const std::vector<Tensor> got = written(inputs);
    const std::vector<Tensor> want = interpret(model, inputs).outputs;
    for (size_t i = 0; i < want.size(); ++i) {
      ASSERT_EQ(to_string(got.at(i)), to_string(want[i]));
      const std::vector<double> a = got[i].reals();
      const std::vector<double> b = want[i].reals();
      for (size_t k = 0; k < a.size(); ++k) {
        if (a[k] == b[k] || (std::isnan(a[k]) && std::isnan(b[k]))) continue;
        ASSERT_NEAR(a[k], b[k], tolerance * (std::min(std::abs(a[k]), std::abs(b[k])) + 1))
            << "output " << i << " at " << k << " for " << to_string(inputs[0]);
      }
    }
  }
}

TEST_F(Translate, SizesFollowPythonsArithmetic) {
  const Model model = native_model({kVector, {DType::F32, {kM}}}, [](Graph& graph, const Values&) {
    const Expr gap = kN - kM;
    const std::vector<Expr> integers = {floor_div(gap, 3),
                                        mod(gap, 3),
                                        mod(kN, -3),
                                        choose(eq(gap, 0), 7, floor_div(kN, gap)),
                                        power(kN, 3),
                                        broadcast_size(kN, kM),
                                        to_int(true_div(gap, 2)),
                                        min_of(kN, kM)};
    const std::vector<Expr> reals = {apply(RealFunction::Log2, to_real(kN)),
                                     apply(RealFunction::Float32, true_div(kN, 3)), 0.5};
    return Values{ops::vector_of(graph, integers), ops::vector_of(graph, reals, DType::F64)};
  });
  expect_as_native(model, {{noise({8}), noise({1})}, {noise({1}), noise({8})}, {noise({5}), noise({5})}}, 1e-15);
}

TEST_F(Translate, EachSizeIsReadOnceAndNothingIsDeadOrConstant) {
  const Model model = native_model({kVector}, [](Graph& graph, const Values& x) {
    ops::exp(x[0]);
    const Value scale = ops::sqrt(graph.constant(floats({4})));
    return Values{x[0] * kN * scale, x[0] + (kN + 1), x[0] * kN};
  });
  EXPECT_EQ(count_nodes(model, "Shape"), 1);
  EXPECT_EQ(count_nodes(model, "Mul"), 2);
  EXPECT_EQ(count_nodes(model, "Exp") + count_nodes(model, "Sqrt"), 0);
  expect_as_native(model, {{noise({6})}});
}

TEST_F(Translate, ABrokenGuardFailsTheRun) {
  const Written written(native_model({kVector}, [](Graph& graph, const Values& x) {
    ops::decide(graph, gt(kN, 2), "the test says so");
    return Values{ops::sum(x[0], {.axes = {0}})};
  }));
  EXPECT_EQ(written({floats({1, 2, 3})})[0].reals(), std::vector<double>{6});
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "because the test says so", [&] { written({floats({1, 2})}); }));
}

TEST_F(Translate, AxesOfOneNameMustAgree) {
  const Written written(native_model({kVector, kVector}, [](Graph&, const Values& x) { return Values{x[1] * kN}; }));
  EXPECT_EQ(written({floats({0, 0}), floats({1, 2})})[0].reals(), (std::vector<double>{2, 4}));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "as their names say", [&] { written({floats({0}), floats({1, 2})}); }));
}

TEST_F(Translate, ABranchThatOnlyRaisesIsKept) {
  const Written written(native_model({kVector}, [](Graph& graph, const Values& x) {
    Block& raising = graph.new_block();
    {
      const Graph::BlockScope scope(graph, raising);
      ops::check(graph, {.condition = false, .message = "the sum is negative"});
    }
    ops::if_else(ops::less(ops::sum(x[0], {.axes = {0}}), 0), raising, graph.new_block());
    return x;
  }));
  EXPECT_EQ(written({floats({1, 2})})[0].reals(), (std::vector<double>{1, 2}));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "the sum is negative", [&] { written({floats({1, -2})}); }));
}

TEST_F(Translate, ACheckInALoopFailsTheRun) {
  const Written written(native_model({kVector}, [](Graph& graph, const Values& x) {
    ops::iterate(ops::scalar(graph, kN, DType::I64), x, [](Value, const Values& at) {
      ops::check_all(ops::greater(at[0], 0), "it ran out");
      return Values{at[0] - 1};
    });
    return x;
  }));
  EXPECT_EQ(written({floats({2, 3})})[0].reals(), (std::vector<double>{2, 3}));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "it ran out", [&] { written({floats({1, 3})}); }));
}

TEST_F(Translate, IntegerDivisionByZeroFailsTheRun) {
  const TensorType type = {DType::I64, {1}};
  const Written written(native_model({type, type}, [](Graph&, const Values& x) { return Values{x[0] / x[1]}; }));
  const auto number = [](int64_t value) { return Tensor::from_integers(DType::I64, {1}, {value}); };
  EXPECT_EQ(written({number(INT64_MIN), number(-1)})[0].integers(), Dims{INT64_MIN});
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "divided by zero", [&] { written({number(1), number(0)}); }));
}

TEST_F(Translate, AllThatIsRefusedIsListedButNothingUnused) {
  const Model model = native_model({kVector}, [](Graph&, const Values& x) {
    ops::bitcast(x[0], {DType::U8});
    const Value airy = ops::special(x[0], {ops::SpecialAttributes::Function::AiryAi});
    return Values{ops::incomplete_gamma(airy, x[0]), ops::to_dtype(x[0], DType::C64)};
  });
  const writer::Translation translation = writer::translate(model);
  std::vector<std::string> names;
  for (const UnsupportedOperator& refused : translation.unsupported) names.push_back(refused.op);
  EXPECT_FALSE(translation.model);
  EXPECT_EQ(names, (std::vector<std::string>{"special", "incomplete_gamma",
                                             format_text("the output '{}'", model.outputs[1])}));
}

Model recurrent_model(ops::RecurrentCell cell, int64_t gates, const Expr& length, bool reverse) {
  const TensorType state = {DType::F32, {2, 5}};
  return native_model({{DType::F32, {length, 2, 3}}, state, state}, [&](Graph& graph, const Values& x) {
    cell.input_weight = graph.constant(noise({gates * 5, 3}));
    cell.hidden_weight = graph.constant(noise({gates * 5, 5}));
    cell.input_bias = graph.constant(noise({gates * 5}));
    cell.hidden_bias = graph.constant(noise({gates * 5}));
    const auto [outputs, last] = ops::recurrent_layer(cell, x[0], {x[1], gates == 4 ? x[2] : Value()}, reverse);
    return Values{outputs, last.hidden, last.cell ? last.cell : x[2]};
  });
}

TEST_F(Translate, RecurrentLayersAreOneOperator) {
  using enum ops::RecurrentCell::Kind;
  for (const auto& [kind, gates, type] : {std::tuple{Lstm, 4, "LSTM"}, {Gru, 3, "GRU"}, {Simple, 1, "RNN"}}) {
    for (const Expr& length : {Expr(4), kN}) {
      for (const bool reverse : {false, true}) {
        const Model model = recurrent_model({.kind = kind}, gates, length, reverse);
        EXPECT_EQ(count_nodes(model, type), 1);
        EXPECT_EQ(count_nodes(model, "Loop") + count_nodes(model, "Gemm"), 0);
        expect_as_native(model, {{noise({4, 2, 3}), noise({2, 5}), noise({2, 5})}});
      }
    }
  }
}

TEST_F(Translate, ALayerThatOnlyLooksLikeAnLstmStaysALoop) {
  const Model model = recurrent_model({.kind = ops::RecurrentCell::Kind::Lstm, .clip = 0.5}, 4, kN, false);
  EXPECT_EQ(count_nodes(model, "LSTM"), 0);
  expect_as_native(model, {{noise({35, 2, 3}), noise({2, 5}), noise({2, 5})}});
}

TEST_F(Translate, ResizingHoldsAtEverySize) {
  using Taps = ops::ResizeTapsAttributes;
  using enum Taps::Coordinates;
  const auto check = [](Taps taps, const Expr& rows, const Expr& columns, int64_t resizes) {
    SCOPED_TRACE(
        format_text("filter {}, coordinates {}", static_cast<int>(taps.filter), static_cast<int>(taps.coordinates)));
    const Model model = native_model({{DType::F32, {1, 2, kN, kM}}}, [&](Graph&, const Values& x) {
      std::vector<ops::AxisResize> axes = {{3, taps}, {2, taps}};
      axes[0].taps.output_size = columns;
      axes[1].taps.output_size = rows;
      return Values{ops::resize(x[0], axes)};
    });
    EXPECT_EQ(count_nodes(model, "Resize"), resizes);
    expect_as_native(model, {{noise({1, 2, 13, 3})}, {noise({1, 2, 5, 1})}, {noise({1, 2, 2, 14})}});
  };
  const auto pytorch = Taps::Arithmetic::PytorchF32;
  for (const Taps::Filter filter : {Taps::Filter::Linear, Taps::Filter::Cubic}) {
    for (const Taps::Coordinates coordinates : {HalfPixel, AlignCorners}) {
      check({.filter = filter, .coordinates = coordinates, .arithmetic = pytorch}, 5, kM + 2, 1);
      check({.filter = filter,
             .coordinates = coordinates,
             .antialias = true,
             .exclude_outside = true,
             .arithmetic = pytorch},
            5, kM + 2, 0);
    }
    check({.scale = 1.7, .filter = filter, .arithmetic = pytorch}, to_int(kN * 1.7), to_int(kM * 1.7), 0);
    check({.filter = filter, .coordinates = Crop, .crop_start = 0.2, .crop_end = 1.3}, 5, 4, 0);
  }
  check({.scale = 2.0, .filter = Taps::Filter::Nearest, .coordinates = Asymmetric, .arithmetic = pytorch}, kN * 2,
        kM * 2, 1);
  check({.filter = Taps::Filter::Nearest, .coordinates = HalfPixelUnshifted, .arithmetic = pytorch}, 7, 46, 0);
}

TEST_F(Translate, AWholeMeanIsExact) {
  const Model model = native_model({{DType::F64, {1, 1, 7, 7}}}, [](Graph&, const Values& x) {
    return Values{ops::average_pool(x[0], {.kernel_size = {7}})};
  });
  EXPECT_EQ(Written(model)({Tensor::from_reals(DType::F64, {1, 1, 7, 7}, std::vector(49, 1.0))})[0].reals(),
            std::vector{1.0});
}

TEST_F(Translate, TheRuntimesShortcutsChangeNoAnswer) {
  const Model model = native_model({{DType::F32, {1, 1, 4}}}, [](Graph&, const Values& x) {
    return Values{ops::max_pool(ops::padded(x[0], 2, 1, 1), {.kernel_size = {2}}).y, ops::log(ops::sigmoid(x[0]))};
  });
  expect_as_native(model, {{floats({-30, -20, -10, -1}).reshaped({1, 1, 4})}});
}

TEST_F(Translate, FractionalWindowsRoundAsTheOpSays) {
  using Rounding = ops::FractionalMaxPoolAttributes::Rounding;
  for (const Rounding rounding : {Rounding::F16, Rounding::Bf16, Rounding::F32, Rounding::F64}) {
    for (const Shape& kernel : {Shape{3}, Shape{}}) {
      const Model model =
          native_model({{DType::F32, {1, 50, kN, 9}}, {DType::F32, {1, 50, 2}}}, [&](Graph&, const Values& x) {
            const auto [y, indices] = ops::fractional_max_pool(
                x[0], ops::sigmoid(x[1]) * 0.9,
                {.output_size = {floor_div(kN, 2), 4}, .kernel_size = kernel, .rounding = rounding});
            return Values{y, indices};
          });
      expect_as_native(model, {{noise({1, 50, 37, 9}), noise({1, 50, 2})}}, 0);
    }
  }
}

TEST_F(Translate, ComposedFunctionsHoldOverTheirWholeRange) {
  std::vector<double> points = {0, 1, -1, INFINITY, -INFINITY, NAN};
  for (double size = 1e-9; size < 1e4; size *= 1.13) points.insert(points.end(), {size, -size});
  const Tensor x = Tensor::from_reals(DType::F64, {std::ssize(points)}, points);
  const auto check = [&](const std::string& name, const std::function<Value(Value)>& function) {
    SCOPED_TRACE(name);
    expect_as_native(native_model({type_of(x)}, [&](Graph&, const Values& in) { return Values{function(in[0])}; }),
                     {{x}}, 1e-10);
  };
  for (const auto function : {ops::expm1, ops::log1p, ops::log2, ops::cos, ops::asin, ops::acos, ops::atan, ops::sinh,
                              ops::cosh, ops::asinh, ops::acosh, ops::atanh, ops::erf, ops::erfc}) {
    Graph graph;
    check(function(graph.parameter(type_of(x))).producer()->op().name, function);
  }
  const std::vector<std::string>& names = ops::special_op().attributes.front().choices;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != "airy_ai")
      check(names[i], [&](Value v) { return ops::special(v, {static_cast<ops::SpecialAttributes::Function>(i)}); });
  }
  for (const int64_t order : {0, 1, 4})
    check(format_text("polygamma {}", order),
          [&](Value v) { return ops::polygamma(ops::clamp(v, -30.5, 1e4), {order}); });
}

TEST_F(Translate, DecompositionsGiveTheMatrixBack) {
  const Model model = native_model({{DType::F64, {2, kN, kM}}}, [](Graph&, const Values& x) {
    // The second matrix has rank 1.
    const Value a = ops::stacked({ops::selected(x[0], 0, 0), ops::zeros_like(ops::selected(x[0], 0, 0)) + 2}, 0);
    const auto [u, s, v] = ops::svd(a);
    const Value whole_u = ops::svd(a, {.complete = true}).u;
    const auto [values, vectors] = ops::eigh(ops::matmul(a, a, {.transpose_b = true}) - 3);
    const auto rebuilt = [](Value left, Value middle, Value right) {
      return ops::matmul(left * ops::unsqueezed(middle, -2), right, {.transpose_b = true});
    };
    return Values{rebuilt(u, s, v), ops::matmul(whole_u, whole_u, {.transpose_a = true}),
                  rebuilt(vectors, values, vectors)};
  });
  expect_as_native(
      model, {{noise({2, 7, 3}, DType::F64)}, {noise({2, 2, 9}, DType::F64)}, {noise({2, 1, 1}, DType::F64)}}, 1e-11);
}

Model weighted_model() {
  return native_model({{DType::F32, {500}}}, [](Graph& graph, const Values& x) {
    return Values{x[0] * graph.constant(noise({500}), "weight") + graph.constant(noise({500}), "bias") + 1};
  });
}

TEST_F(Translate, ExternalWeightsCanBeVerifiedBeforeTheyAreInPlace) {
  const Model model = weighted_model();
  const Tensor x = noise({500});
  EXPECT_EQ(Written(model, writer::kDefaultOpset, 0)({x})[0].reals(), Written(model)({x})[0].reals());
}

TEST_F(Translate, BothFilesAppearOrNeither) {
  const ScratchFolder folder;
  const writer::OnnxModel model = translated(weighted_model());
  {
    const writer::OnnxFile abandoned(model, folder / "net.onnx", 0);
  }
  EXPECT_EQ(folder.entry_count(), 0);
  {
    writer::OnnxFile blocked(model, folder / "net.onnx", 0);
    std::filesystem::create_directory(folder / "net.onnx");
    EXPECT_TRUE(throws_error(ExitCode::BadInput, "cannot write", [&] { blocked.commit(); }));
  }
  std::filesystem::remove(folder / "net.onnx");
  EXPECT_EQ(folder.entry_count(), 0);

  writer::OnnxFile(model, folder / "net.onnx", 0).commit();
  EXPECT_EQ(folder.entry_count(), 2);
  EXPECT_EQ(std::filesystem::file_size(folder / "net.onnx.data"), 4096 + 2000);
  EXPECT_NE(MappedFile(folder / "net.onnx").view().find("net.onnx.data"), std::string_view::npos);
}

}  // namespace
}  // namespace lockstep
