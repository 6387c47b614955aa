/* Inference over graphs and functions. */
#include "onnx_ops.h"
#include "test.h"

#define DIMS                                                                                       \
  "const i0 int64[1]{0}; const i1 int64[1]{1}; const m int64[1]{-1}; s=Shape(x); b=Gather(s,i0); " \
  "q=Gather(s,i1);"

TEST(doubtful_declarations_do_not_poison_inference) {
  CHECK_TEXT(inferred(ctx, "in x float[?,2]; in z float[?,2]; y=Concat(x,z) axis=1"), "float[?,4]");
  onnx_model *model = parse_model(ctx, "import my 1; in x float[N,2]; a=Relu(x); u=my.Odd(a); "
                                       "v=Neg(u); w=my.Odd(a); z=Neg(w); y=Neg(a);"
                                       "info a float[1,7]; info w int64[5]; out y float[1,2]");
  CHECK_FAILS(onnx_check_shapes(ctx, model, NULL), ONNX_ERROR_INVALID,
              "'a' is declared as float[1,7], but it is float[?,2]");
  CHECK_OK(onnx_infer_shapes(ctx, model, NULL));
  CHECK_TEXT(describe_type(ctx, onnx_find_value_info(model->graph, onnx_text("a"))), "float[N,2]");
  CHECK_TEXT(describe_type(ctx, onnx_find_value_info(model->graph, onnx_text("y"))), "float[N,2]");
  CHECK_TEXT(describe_type(ctx, onnx_find_value_info(model->graph, onnx_text("z"))), "int64[5]");
  CHECK(!onnx_find_value_info(model->graph, onnx_text("v")));
}

TEST(functions_are_inferred_for_each_caller_within_a_budget) {
  CHECK_TEXT(inferred(ctx, "import my 1; function {in a; b=Concat(a,a) axis=@k:2; out b} F my; in "
                           "x float[N,2]; t=my.F(x) k=0; y=my.F(t) k=1"),
             "float[2*N,4]");
  onnx_model *model = parse_model(
      ctx,
      "import my 1; function {in a; t=my.F(a); b=my.F(t); out b} F my; in x float[1]; y=my.F(x)");
  CHECK_FAILS(onnx_infer_shapes(ctx, model, NULL), ONNX_ERROR_LIMIT, "F calls itself");
  model = parse_model(ctx, "import my 1; function {in a; t=Neg(a); b=Neg(t); out b} G my; function "
                           "{in a; t=my.G(a); b=my.G(t); out b} F my; in x float[1]; y=my.F(x)");
  CHECK_FAILS(onnx_infer_shapes(ctx, model, &(onnx_infer_options){.max_nodes = 6}),
              ONNX_ERROR_LIMIT, "max_nodes");
}

TEST(work_is_counted_with_open_sizes_as_one) {
  onnx_work work;
  CHECK_OK(onnx_count_work(
      ctx,
      parse_model(
          ctx,
          "in x float[N,3,8,8]; in w float[4,3,3,3]; c=Conv(x,w); in v float[6,5]; y=MatMul(c,v)"),
      &work));
  CHECK_INT(work.multiply_accumulates, 4 * 6 * 6 * 27 + 4 * 6 * 6 * 5);
  CHECK_INT(work.assumed_sizes, 1);
}

TEST(inference_survives_the_failure_of_each_allocation) {
  onnx_string bytes;
  const onnx_model *original = parse_model(
      ctx, "import my 1; function {in a; b=Neg(a); out b} F my; in x float[batch,seq,6]; in c "
           "bool[];" DIMS "n=Mul(b,q); t=Concat(n,m) axis=0; r=Reshape(x,t); y=If(c) "
           "then_branch={u=my.F(r); out u} else_branch={u=Abs(r); out u}");
  CHECK_OK(onnx_encode(ctx, ONNX_MODEL(original), &bytes));
  for (size_t turn = 1, code = 1; code; turn++) {
    failing_heap heap = {0};
    onnx_context *poor = failing_context(&heap);
    onnx_model *model = onnx_decode_part(poor, ONNX_KIND_MODEL, bytes);
    heap.fail_at = heap.requests + turn;
    code = (size_t)onnx_infer_shapes(poor, model, NULL);
    if (code)
      CHECK_INT(code, ONNX_ERROR_MEMORY);
    else
      CHECK_TEXT(describe_type(ctx, onnx_find_value_info(model->graph, onnx_text("y"))),
                 "float[batch*seq,6]");
    onnx_destroy(poor);
    CHECK_INT(heap.live, 0);
  }
}

TEST(a_node_with_an_unknown_attribute_has_no_rule) {
  onnx_model *model = parse_model(ctx, "in x float[2,3]; a=Transpose(x) future=1; "
                                       "b=Transpose(x) future=1; info b float[6]; y=Neg(b)");
  CHECK_OK(onnx_infer_shapes(ctx, model, NULL));
  CHECK(!onnx_find_value_info(model->graph, onnx_text("a")));
  CHECK_TEXT(describe_type(ctx, onnx_find_value_info(model->graph, onnx_text("y"))), "float[6]");
  CHECK_TEXT(inferred(ctx, "in x float[2,3]; y=Transpose(x) __note=1"), "float[3,2]");
  model = parse_model(ctx, "opset 12; in x float[2]; y=LayerNormalization(x,x) future=1");
  CHECK_OK(onnx_infer_shapes(ctx, model, NULL));
  CHECK(!onnx_find_value_info(model->graph, onnx_text("y")));
}

TEST(a_wide_split_is_inferred_in_linear_memory) {
  enum { OUTPUTS = 100000, BYTES_PER_OUTPUT = 600 };
  onnx_model *model = parse_model(ctx, "opset 13; in x float[100000]; y=Split(x)");
  onnx_strings *outputs = &model->graph->node.data[0]->output;
  REQUIRE(onnx_reserve(ctx, outputs, OUTPUTS, sizeof(onnx_string)));
  while (outputs->count < OUTPUTS) {
    char *name = onnx_alloc(ctx, 16, 1);
    snprintf(name, 16, "o%u", (unsigned)outputs->count);
    outputs->data[outputs->count++] = onnx_text(name);
  }
  CHECK_OK(onnx_infer_shapes(ctx, model, NULL));
  CHECK_TEXT(describe_type(ctx, onnx_find_value_info(model->graph, onnx_text("y"))), "float[1]");
  CHECK(onnx_peak_memory(ctx) < (size_t)OUTPUTS * BYTES_PER_OUTPUT);
}

TEST(a_large_sparse_initializer_is_inferred_without_its_dense_form) {
  onnx_model *model = parse_model(ctx, "y=Neg(w)");
  onnx_tensor *values = parse_tensor(ctx, "float[1]{1}");
  values->name = onnx_text("w");
  onnx_field fields[] = {{ONNX_FIELD_SPARSE_TENSOR_VALUES, ONNX_WIRE_BYTES, 0, {NULL, 0}},
                         {ONNX_FIELD_SPARSE_TENSOR_INDICES, ONNX_WIRE_BYTES, 0, {NULL, 0}},
                         {ONNX_FIELD_SPARSE_TENSOR_DIMS, ONNX_WIRE_VARINT, 1 << 26, {NULL, 0}}};
  CHECK_OK(onnx_encode(ctx, ONNX_TENSOR(values), &fields[0].bytes));
  CHECK_OK(onnx_encode(ctx, ONNX_TENSOR(parse_tensor(ctx, "int64[1]{5}")), &fields[1].bytes));
  onnx_field sparse = {ONNX_FIELD_GRAPH_SPARSE_INITIALIZER, ONNX_WIRE_BYTES, 0, {NULL, 0}};
  for (size_t i = 0; i < COUNT(fields); i++) onnx_put_fields(ctx, &sparse.bytes, &fields[i], 1);
  onnx_put_fields(ctx, &onnx_edit_rare(ctx, model->graph)->unknown, &sparse, 1);
  CHECK_OK(onnx_infer_shapes(ctx, model, NULL));
  CHECK_TEXT(describe_type(ctx, onnx_find_value_info(model->graph, onnx_text("y"))),
             "float[67108864]");
  CHECK(onnx_peak_memory(ctx) < 1 << 20);
}
