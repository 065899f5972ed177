#include "mappings/table.h"

#include "mappings/promotion.h"
#include "mappings/python/builtins.h"
#include "tests/support/native_models.h"
#include "tests/support/snippets.h"

namespace lockstep {
namespace {

TEST(MappingTable, NoOperatorIsMappedTwice) {
  EXPECT_EQ(to_string(mapping_table().replaced()), "[]");
  EXPECT_EQ(to_string(python_builtins().replaced()), "[]");
}

TEST(MappingTable, VariantsShareAMappingUnlessTheyHaveTheirOwn) {
  MappingTable table;
  table.add({"aten::max", "aten::max.dim", "aten::__and__"}, [](Call&) { return SourceValue(); });
  EXPECT_EQ(table.find("aten::max_", "out"), table.find("aten::max"));
  EXPECT_NE(table.find("aten::max", "dim"), table.find("aten::max"));
  EXPECT_NE(table.find("aten::__iand__"), nullptr);
  EXPECT_EQ(table.find("aten::min"), nullptr);
  EXPECT_EQ(to_string(table.names()), "[aten::__and__,aten::max]");
}

TEST(Call, RefusesAnArgumentThatWasDropped) {
  Graph graph;
  Call call(graph, "aten::example", {{"read", 1}, {"waived", 2}, {"absent", {}}, {"at_default", 3, true}, {"alpha", 4}},
            {});
  EXPECT_EQ(call.integer("read"), 1);
  call.waive("waived");
  EXPECT_TRUE(call.has("alpha"));
  EXPECT_TRUE(throws_error(ExitCode::Unsupported, "alpha=4", [&] { call.require_all_settled(); }));
  EXPECT_EQ(call.integers("alpha", 2), (std::vector<int64_t>{4, 4}));
  EXPECT_NO_THROW(call.require_all_settled());
}

TEST(Promotion, FollowsPyTorchForEveryPairOfOperands) {
  const std::vector<std::string> dtypes = {"bool", "u8",   "i8",  "i16", "i32", "i64",
                                           "f16",  "bf16", "f32", "f64", "c64", "c128"};
  std::vector<std::string> inputs;
  std::vector<std::string> names;
  for (const std::string& dtype : dtypes) {
    names.emplace_back(1, static_cast<char>('a' + inputs.size()));
    inputs.push_back(dtype + "[2]");
  }
  // Left out: f16 beside a complex number or scalar, which gives complex32.
  const std::string code = format_text(R"(
all = [{}]
found: List[int] = []
for x in all:
  for y in all:
    found.append(torch.result_type(x, y))
    found.append(torch.result_type(x[0], y[0]))
    if x.dtype != 5 or not y.is_complex():
      found.append(torch.result_type(x, y[0]))
  for z in [x, x[0]]:
    found += [torch.result_type(z, True), torch.result_type(z, 2), torch.result_type(z, 2.5)]
return torch.tensor(found))",
                                       join(names, ", "));
  expect_matches_torch({{code, inputs}});
}

}  // namespace
}  // namespace lockstep
