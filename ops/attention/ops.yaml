- op: attention
  doc: >
    `softmax(query @ key^T * scale + mask) @ value` for query[batch, heads, queries, depth],
    key[batch, groups, keys, depth] and value[batch, groups, keys, width]. Each run of `heads / groups` heads shares
    one group. The mask has rank 4 and broadcasts to [batch, heads, queries, keys]; it has the query's dtype, or is
    bool, where false stands for -inf. A query whose scores are all -inf gives zeros.
  inputs: [query, key, value, mask]
  optional: [mask]
  outputs: [y]
  attributes:
    scale: {type: number, optional: true, doc: The default is `1 / sqrt(depth)`.}
    causal: {type: bool, default: false, doc: Query i sees the keys up to i alone.}
  dtypes: {cpu: [floats], cuda: [floats]}
