"""The statements that programs are made of, in Python that TorchScript compiles too.

<<x|y>> is a choice. Each {field} is filled once for a statement:

    a, b, c    tensors; b and c often have the shape of a
    other      b, or a copy of it where it may share memory with a
    d, e       two axes of a
    s, T       a number and a dtype
    w, u       two weights along the last axis of a, and W and V two matrices that it can be multiplied with
    g, h       two positive weights along the channels of a, and K and D a dense and a depthwise kernel for them

Many choices do not fit their tensors. The generator keeps those that PyTorch accepts.
"""

# These may give a view of `a`.
VIEWS = [
    "{a}.transpose({d}, {e})",
    "{a}.movedim({d}, {e})",
    "{a}.permute(<<0, 3, 1, 2|0, 2, 3, 1|0, 2, 1, 3|2, 0, 1|1, 0>>)",
    "{a}.select({d}, <<0|-1|1>>)",
    "{a}.narrow({d}, <<0|1>>, <<1|2>>)",
    "{a}[<<|:, |..., >><<1:|:-1|:2|::2|1::3|-2:|:1|:{a}.size(0) // 2>>]",
    "{a}.unsqueeze({d})",
    "{a}.squeeze({d})",
    "{a}.flatten(<<|1|0, 1|-2|1, 2>>)",
    "{a}.<<reshape|view>>(<<-1|-1, 2|{a}.size(0), -1|-1, {a}.size(-1)|{a}.size(-1), -1|1, -1, 1>>)",
    "{a}.unflatten({d}, [<<2, -1|-1, 2|1, -1>>])",
    "{a}.contiguous()",
    "{a}.contiguous(memory_format=torch.channels_last)",
    "{a}.diagonal(<<0|1|-1>>, {d}, {e})",
    "{a}.unfold({d}, 2, <<2|3>>)",
    "{a}.chunk(2, {d})[<<0|-1>>]",
    "{a}.split(2, {d})[0]",
    "{a}.expand_as({b})",
    "{a}.unsqueeze(0).expand([2] + [-1] * {a}.dim())",
    "{a}.detach()",
    "{a}.to({T})",
    "{a}.type_as({b})",
    "F.dropout({a}, 0.5, False)",
    "torch.einsum('<<...ij->...ji|ij...->j...i>>', {a})",
    "{a}.transpose({d}, {e}).<<reshape(-1)|flatten(1)|flatten(0, 1)|contiguous()>>",
    "{a}[..., :2].<<reshape(-1)|flatten(1)|flatten(-2)|contiguous()>>",
    "{a} if {a}.size({d}) > 2 else {a} * 2",
    "{a}.unbind({d})[<<0|-1>>]",
    "{a}.sum_to_size({a}.size())",
    "torch.broadcast_tensors({a}, {b})[0]",
    "{a}.<<reshape_as|view_as>>({b})",
]

WRITES = [
    "{a}.<<add_|sub_|mul_>>(<<{s}|{other}>>)",
    "{a}.<<relu_|neg_|abs_|tanh_|sigmoid_|zero_|floor_|tril_>>()",
    "{a}.<<fill_|clamp_min_|clamp_max_|div_>>({s})",
    "{a}.copy_({other})",
    "{a}.masked_fill_({b} > 0, {s})",
    "{a}[<<0|-1|1:|::2|:, 0|:, :2|..., -1|..., 1::2>>] <<=|+=|*=>> {s}",
    "{a}[{a} <<>|<>> 0] = {s}",
    "{a}[:1] = {other}[-1:]",
    "{a}.index_fill_({d}, torch.tensor([0]), {s})",
    "{a}.addcmul_({other}, {other})",
    "{a}.<<reshape(-1)|flatten(1)|contiguous()>>.add_(1)",
    "{a}.transpose({d}, {e}).<<reshape(-1)|flatten(1)|contiguous()>>.mul_(2)",
    "{a}.scatter_add_({d}, ({a}[:1] > 0).long() * 0, {a}.clone())",
    "{a}.index_add_({d}, torch.tensor([0]), {a}.narrow({d}, 0, 1).clone())",
    "{a}.<<cumsum_({d})|pow_(2)|clamp_(-1, 1)|nan_to_num_()|lerp_({other}, 0.25)>>",
    "F.<<relu|relu6|silu|leaky_relu|elu|hardswish>>({a}, inplace=True)",
]

POINTWISE = [
    "{a} <<+|-|*|/>> <<{b}|{b}|{s}>>",
    "{s} <<+|-|*|/>> {a}",
    "{a} <<+|*>> {b}.<<unsqueeze({d})|sum({d}, keepdim=True)|flatten()[0]>>",
    "{a} <<<|<=|>|>=|==|!=>> <<{b}|{s}>>",
    "torch.<<maximum|minimum|fmax|fmin|atan2|hypot|logaddexp|logical_and|logical_xor|xlogy>>({a}, {b})",
    "torch.<<remainder|fmod>>({a}, <<2|-3|1.5>>)",
    "torch.div({a}, <<2|-3|1.5>>, rounding_mode='<<floor|trunc>>')",
    "{a} <<&|^>> {b}",
    "{a}.<<abs|neg|sign|floor|ceil|round|trunc|frac|square|reciprocal|sqrt|rsqrt|clone>>()",
    "{a}.<<exp|expm1|log|log1p|sin|cos|tanh|sigmoid|erf|atan|sinh|asinh|erfc>>()",
    "torch.<<isnan|isinf|isfinite|logical_not|nan_to_num|zeros_like|ones_like>>({a})",
    "F.<<relu|relu6|gelu|silu|mish|elu|selu|celu|softplus|softsign|leaky_relu|logsigmoid>>({a})",
    "F.<<hardtanh|hardswish|hardsigmoid|hardshrink|softshrink|tanhshrink|glu>>({a})",
    "F.gelu({a}, approximate='tanh')",
    "F.threshold({a}, 0.5, -1.0)",
    "{a}.pow(<<2|3|0.5|-1|0|1.5>>)",
    "{a}.clamp(<<-1, 1|min=0|max=0.5|{b}, {c}>>)",
    "torch.where({b} > 0, {a}, <<{c}|{s}>>)",
    "{a}.masked_fill({b} > 0, <<{s}|float('-inf')>>)",
    "torch.<<lerp|addcmul>>({a}, {b}, {c})",
    "torch.add({a}, {b}, alpha=2)",
    "{a} <<*|+|/>> {a}.size({d})",
    "{a} + torch.arange({a}.size(-1))",
    "{a}.<<tan|acos|asin|atanh|cosh|acosh|exp2|log2|log10|erfinv|sinc|logit|sgn|signbit>>()",
    "torch.<<copysign|heaviside|isclose|floor_divide|remainder|pow>>({a}, {b})",
    "torch.lerp({a}, {b}, <<0.0|0.25|1.0>>)",
    "torch.add({a}, {b}, alpha=0)",
    "torch.addcdiv({a}, {b}, {c}, value=2)",
    "F.<<mse_loss|huber_loss|soft_margin_loss|binary_cross_entropy_with_logits>>({a}, {b}, reduction='none')",
]

REDUCTIONS = [
    "{a}.<<sum|mean|amax|amin|prod|logsumexp|nansum|any|all|argmax|argmin>>({d}<<|, keepdim=True>>)",
    "{a}.<<sum|mean|max|min>>()",
    "{a}.<<max|min|cummax|cummin>>({d})[<<0|1>>]",
    # Along an axis of stride 0, PyTorch's median reads the elements beside it.
    "{a}.contiguous().<<median|nanmedian>>({d})[0]",
    "{a}.sort(stable=True, dim={d}, descending=<<True|False>>)[1]",
    "{a}.topk(1, {d})[0]",
    "{a}.<<var|std>>({d}, <<True|False>>)",
    "torch.linalg.vector_norm({a}, <<1|2|float('inf')>>, [{d}])",
    "{a}.<<cumsum|cumprod|logcumsumexp|softmax|log_softmax>>({d})",
    "F.normalize({a}, dim={d})",
    "F.cosine_similarity({a}, {b}, {d})",
    "F.<<mse_loss|l1_loss|smooth_l1_loss>>({a}, {a}.flip([{d}]))",
    "{a}.<<nanmean|count_nonzero>>({d})",
    "{a}.<<sort({d})|kthvalue(1, {d})>>[0]",
    "{a}.quantile(<<0.5|0.3>>, {d})",
    "F.softmin({a}, {d})",
    "torch.trapezoid({a} * 1.0, dim={d})",
    "F.cross_entropy({a}, {b}.softmax(1))",
]

MOVEMENTS = [
    "torch.<<cat|stack>>([{a}, <<{a}|{b}>>], {d})",
    "{a}.flip([{d}])",
    "{a}.roll(<<1|-2>>, {d})",
    "{a}.repeat([2] + [1] * ({a}.dim() - 1))",
    "{a}.repeat_interleave(2, {d})",
    "{a}.<<tril|triu>>(<<0|1|-1>>)",
    "F.pad({a}, [<<1, 2|0, 1, 1, 0|-1, 1>>]<<|, value=1.0|, mode='reflect'|, mode='replicate'|, mode='circular'>>)",
    "{a}.index_select({d}, torch.tensor([0, 0]))",
    "{a}[<<|:, >>torch.tensor([-1, 0])]",
    "{a}.gather({d}, ({a} > 0).long())",
    "{a}.scatter_add({d}, ({a} > 0).long(), {a})",
    "{a}.diff(dim={d})",
    "({a} > 0).nonzero()",
    "torch.where({a} > 0)[<<0|-1>>]",
    "{a}[{b} > 0]",
    "{a}.masked_select({b} > 0)",
    "F.pixel_<<shuffle|unshuffle>>({a}, 2)",
    # Which bins an infinity reaches depends on the library that PyTorch was built with.
    "torch.fft.<<rfft|fft>>({a}.nan_to_num(0.0, 0.0, 0.0), dim={d}).<<abs()|real.clone()>>",
    "{a}.rot90(<<1|2>>, [{d}, {e}])",
    "{a}.<<diag_embed|trace>>()",
    "F.unfold({a}, 2)",
    "F.channel_shuffle({a}, 2)",
    "{a}.scatter_reduce({d}, ({a} > 0).long(), {a}, '<<amax|amin|mean|prod>>')",
]

LAYERS = [
    "F.linear({a}, {W}<<|, {w}>>)",
    "{a} @ <<{W}|{b}|{a}.transpose(-1, -2)|{w}>>",
    "torch.einsum('<<...ij,...kj->...ki|...i,...i->...>>', {a}, {b})",
    "F.layer_norm({a}, [{w}.size(0)]<<|, {w}, {u}>>)",
    "F.group_norm({a}, <<1|2>>, {g}, {h})",
    "F.batch_norm({a}, {g}, {h}<<|, {h}, {g}>>)",
    "F.instance_norm({a})",
    "F.prelu({a}, {g})",
    "F.conv<<1|2>>d({a}, {K}, <<None|{g}>>, <<1|2>>, <<0|1>>)",
    "F.conv<<1|2>>d({a}, {D}, {g}, 1, 1, 1, {g}.size(0))",
    "F.conv_transpose<<1|2>>d({a}, {K}, None, <<1|2>>)",
    "F.<<max|avg>>_pool<<1|2>>d({a}, <<2|3>>, <<1|2>>, <<0|1>><<|, ceil_mode=True>>)",
    "F.adaptive_<<avg|max>>_pool<<1|2>>d({a}, <<1|3>>)",
    "F.interpolate({a}, <<scale_factor=2.0|scale_factor=2.1|scale_factor=1.1|scale_factor=0.6|size=[6, 4]|size=[6, 130]"
    "|size=[5]>>, mode='<<nearest|nearest|nearest-exact|linear|bilinear|bilinear|bicubic|area>>')",
    "F.interpolate({a}, size=[<<6, 4|3, 4|7, 9>>], mode='<<bilinear|bicubic>>', <<align_corners|antialias>>=True)",
    "F.scaled_dot_product_attention({a}, {b}, {b}<<|, scale=0.3>>)",
    # Whether a NaN that is masked out spreads depends on PyTorch's kernel, and in one of them on the length.
    "F.scaled_dot_product_attention({a}.nan_to_num(0.0, 0.0, 0.0), {b}.nan_to_num(0.0, 0.0, 0.0),"
    " {b}.nan_to_num(0.0, 0.0, 0.0), is_causal=True)",
    "F.embedding(({a} > 0).long(), {W})",
    "torch.addmm({w}, {a}, {W}, beta=<<0|2>>, alpha=<<1|0.5>>)",
    "torch.cdist({a}, {b}, <<0.0|1.0|2.0>>, 'donot_use_mm_for_euclid_dist')",
    "F.local_response_norm({a}, 2)",
    "F.lp_pool2d({a}, 2.0, 2)",
    "F.avg_pool2d({a}, 3, 1, 1, count_include_pad=False)",
    "F.grid_sample({a}, {a}[..., :2].nan_to_num(0.0, 0.0, 0.0), '<<bilinear|bicubic>>', '<<zeros|border>>', False)",
]

# What the passes fuse, and what only looks like it.
PATTERNS = [
    "{a} * torch.sigmoid(<<{a}|{a}|{b}>>)",
    "<<0.5|0.5|0.4>> * {a} * (1 + torch.erf({a} / <<1.4142135623730951|1.4>>))",
    "0.5 * {a} * (1 + torch.tanh(0.7978845608028654 * ({a} + <<0.044715|0.04>> * {a}.pow(3))))",
    "<<{a} * |>>F.relu6({a} + <<3|3|2>>) / 6",
    "{a} * torch.rsqrt({a}.pow(2).mean(<<-1|-1|{d}>>, keepdim=True) + 1e-3)<<| * {w}>>",
    "({a} - {a}.mean(-1, keepdim=True)) / torch.sqrt(({a} - {a}.mean(-1, keepdim=True)).pow(2).mean(<<-1|-1|{d}>>,"
    " keepdim=True) + 1e-3)<<| * {w}| * {w} + {u}| + {u}>>",
    "torch.softmax({a} @ {b}.transpose(-1, -2)<<| * 0.5| / 3>>, <<-1|-1|-2>>) @ {b}",
    "torch.softmax({a} @ {a}.transpose(-1, -2) + torch.full([{a}.size(-2), {a}.size(-2)], float('-inf')).triu(<<0|1>>),"
    " -1) @ {b}",
    "F.scaled_dot_product_attention(F.linear({a}, {W}).unflatten(-1, [2, -1]).transpose(1, 2), F.linear({a}, {V})"
    ".unflatten(-1, [2, -1]).transpose(1, 2), {a}.unflatten(-1, [2, -1]).transpose(1, 2)).transpose(1, 2).flatten(2)",
    "F.<<relu|gelu|silu|relu6|hardswish>>(F.linear({a}, {W}, {w})<<| + {a}| * {u}| * 2 + {b}>>)",
    "F.linear({a}, {W}) <<*|+>> F.linear({a}, {V})",
    "F.<<relu|silu|relu6|leaky_relu>>(F.batch_norm(F.conv2d({a}, {K}, None, 1, 1), {g}, {h}, {h}, {g})<<| + {a}>>)",
    "F.max_pool2d(F.relu(F.conv2d({a}, {K}, {g}, 1, 1)), 2)",
    "F.conv2d(F.hardswish(F.conv2d({a}, {D}, None, 1, 1, 1, {g}.size(0))), {K}, None, 1, 1).mean([2, 3])",
    "F.interpolate({a}.permute(0, 3, 1, 2), scale_factor=<<2.1|1.1|[1.1, 33.5]|[2.1, 40.0]>>)",
    "({a}.to({T}) * 2 + {b}).to({T}) - {c}",
]

# With how often each is drawn.
KINDS = [(VIEWS, 24), (WRITES, 16), (POINTWISE, 20), (REDUCTIONS, 9), (MOVEMENTS, 9), (LAYERS, 11), (PATTERNS, 11)]
