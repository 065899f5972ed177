- op: nms
  doc: >
    Non-maximum suppression of boxes[..., count, 4], each (x1, y1, x2, y2), that are sorted by falling score. Gives
    bool[..., count], true for a box whose intersection over union with each earlier box that was kept is at most
    `threshold`, a float of rank 0.
  inputs: [boxes, threshold]
  outputs: [keep]
  dtypes: {cpu: [floats]}
  gradient: zero

- op: roi_pool
  doc: >
    Max pooling of regions of x[batch, channels, height, width] to one size, as in torchvision. A region is
    (batch index, x1, y1, x2, y2). `indices` are positions in the plane; an empty bin gives 0 and index -1.
  inputs: [x, regions]
  outputs: [y, indices]
  attributes:
    output_size: {type: sizes, doc: The height and width of each region's result.}
    scale: {type: float, default: 1.0, doc: The factor from the regions' coordinates to those of `x`.}
  dtypes: {cpu: [floats]}
