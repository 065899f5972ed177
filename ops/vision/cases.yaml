nms:
  - name: suppressed_box_suppresses_nothing
    inputs: ["T[3,4]=0,0,4,1,1,0,5,1,2,0,6,1", "f64[]=0.5"]
    expect: ["[3]=1,0,1"]
  - {name: lists_apart, inputs: ["T[2,1,4]=0,0,1,1,0,0,1,1", "f32[]=0.5"], expect: ["[2,1]=1,1"]}
  - {name: on_the_threshold, inputs: ["T[2,4]=0,0,2,1,0,0,1,1", "f32[]=0.5"], expect: ["[2]=1,1"]}
# Batch indices are rounded down, so these lie where finite differences cannot change them.
roi_pool:
  - name: partly_outside
    inputs: ["T[1,1,2,2]=1,2,4,3", "const T[1,5]=0.5,0,0,3,1"]
    attributes: {output_size: [1, 2]}
    expect: ["[1,1,1,2]=4,0", "[1,1,1,2]=2,-1"]
  - {name: two_images, inputs: ["T[2,3,6,7]", "const T[2,5]=1.5,0,2,10,8,0.5,4,0,12,10"], attributes: {output_size: [2, 3], scale: 0.5}}
  - {name: no_such_image, inputs: ["T[1,1,2,2]", "T[1,5]=1,0,0,1,1"], attributes: {output_size: [1]}, error: out of range}
