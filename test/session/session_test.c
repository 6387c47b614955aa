#include "onnx_session.h"
#include "test.h"

static onnx_status status;

static onnx_feed feed(onnx_context *ctx, const char *name, const char *tensor) {
  return (onnx_feed){name, *onnx_array_from_tensor(ctx, parse_tensor(ctx, tensor))};
}

/* The one fetch as text, or the failure. */
static const char *fetch(onnx_context *ctx, onnx_session *session, const char *name,
                         const onnx_feed *feeds, size_t count) {
  const onnx_array *result;
  if (!session || onnx_session_run(session, feeds, count, &name, 1, &result, &status))
    return status.message;
  return describe_tensor(ctx, onnx_tensor_from_array(ctx, NULL, result));
}

static onnx_session *open_on(onnx_context *ctx, const char *target, const char *text,
                             onnx_session_config config) {
  return onnx_session_create(parse_model(ctx, text), &(onnx_session_options){target, config},
                             &status);
}

#define FEEDS(...) ONNX_ITEMS(onnx_feed, __VA_ARGS__)
#define PLAIN ((onnx_session_config){0})

static const char chain[] =
    "in x float[N,2]; in w float[2]; const w float[2]{10,20}; in other float[1];"
    "k=Neg(w); a=Sub(x,k); b=Relu(a); y=Mul(b,x); z=Neg(other); out y float[N,2]; out z";

TEST(any_value_can_be_fed_or_fetched_and_only_what_is_needed_runs) {
  onnx_session *s = open_on(ctx, NULL, chain, PLAIN);
  onnx_feed x = feed(ctx, "x", "float[1,2]{1,2}");
  CHECK_TEXT(fetch(ctx, s, "y", &x, 1), "float[1,2]{11,44}");
  CHECK_TEXT(fetch(ctx, s, "k", NULL, 0), "float[2]{-10,-20}");
  CHECK_TEXT(fetch(ctx, s, "y", FEEDS(x, feed(ctx, "w", "float[2]{0,1}"))), "float[1,2]{1,6}");
  CHECK_TEXT(fetch(ctx, s, "y", FEEDS(feed(ctx, "x", "float[2,2]{1}"))), "float[2,2]{11,21,11,21}");
  CHECK_TEXT(fetch(ctx, s, "b", FEEDS(feed(ctx, "a", "float[2]{-1,3}"))), "float[2]{0,3}");
  CHECK_TEXT(fetch(ctx, s, "y", FEEDS(x, feed(ctx, "k", "float[]{0}"))), "float[1,2]{1,4}");
  CHECK_TEXT(fetch(ctx, s, "y", &x, 1), "float[1,2]{11,44}");
  CHECK_TEXT(describe_tensor(ctx, onnx_tensor_from_array(ctx, NULL, &x.value)), "float[1,2]{1,2}");
  onnx_session_close(s);
}

TEST(a_wrong_feed_says_what_is_expected) {
  for (int target = 0; target < 2; target++) {
    onnx_session *s = open_on(ctx, target ? "static" : "cpu", chain, PLAIN);
    onnx_feed x = feed(ctx, "x", "float[1,2]{1,2}");
    CHECK_HAS(fetch(ctx, s, "y", FEEDS(feed(ctx, "X", "float[1,2]{1}"))),
              "no value 'X'; its inputs are: x, w, other");
    CHECK_HAS(fetch(ctx, s, "y", FEEDS(feed(ctx, "x", "double[1,2]{1}"))),
              "'x' must be float[?,2], but is double[1,2]");
    CHECK_HAS(fetch(ctx, s, "y", FEEDS(feed(ctx, "x", "float[1,3]{1}"))), "must be float[?,2]");
    CHECK_HAS(fetch(ctx, s, "y", FEEDS(x, x)), "fed twice");
    CHECK_HAS(fetch(ctx, s, "q", &x, 1), "its outputs are: y, z");
    CHECK_HAS(fetch(ctx, s, "z", &x, 1), "input 'other' is needed");
    CHECK_TEXT(fetch(ctx, s, "y", &x, 1), "float[1,2]{11,44}");
    size_t count;
    CHECK_TEXT(onnx_session_inputs(s, &count)[1].name, "other");
    CHECK_INT(count, 2);
    CHECK_INT(onnx_session_outputs(s, &count)->value.dims[1], 2);
    onnx_session_close(s);
  }
}

TEST(a_result_can_be_fed_to_the_next_run) {
  onnx_session *s = open_on(
      ctx, NULL,
      "in x float[2]; in t string[1]; a=Add(x,x); y=Relu(a); u=Identity(t); out y; out u", PLAIN);
  onnx_feed feeds[] = {feed(ctx, "x", "float[2]{1,2}"), feed(ctx, "t", "string[1]{'text'}")};
  const onnx_array *results[2];
  for (int i = 0; i < 4; i++) {
    REQUIRE(!onnx_session_run(s, feeds, 2, ONNX_NAMES("y", "u"), results, NULL));
    feeds[0].value = *results[0];
    feeds[1].value = *results[1];
  }
  CHECK_TEXT(describe_tensor(ctx, onnx_tensor_from_array(ctx, NULL, results[0])),
             "float[2]{16,32}");
  CHECK_TEXT(describe_tensor(ctx, onnx_tensor_from_array(ctx, NULL, results[1])),
             "string[1]{'text'}");
  onnx_session_close(s);
}

static void count_nodes(void *count, const onnx_node *node, int done) {
  *(size_t *)count += node && done;
}

TEST(work_on_constants_is_done_once_and_later_runs_allocate_nothing) {
  failing_heap heap = {0};
  size_t nodes = 0;
  onnx_session *counted =
      open_on(ctx, NULL, chain, (onnx_session_config){.observe = count_nodes, .user = &nodes});
  onnx_session *frugal =
      open_on(ctx, NULL, chain, (onnx_session_config){.allocate = failing_allocate, .user = &heap});
  onnx_feed x = feed(ctx, "x", "float[1,2]{1,2}");
  for (size_t run = 0, before = 0; run < 20; run++) {
    fetch(ctx, counted, "y", &x, 1);
    fetch(ctx, frugal, "y", &x, 1);
    if (run > 2) CHECK_INT(heap.requests, before);
    before = heap.requests;
  }
  CHECK_INT(nodes, 1 + 20 * 3);
  onnx_session_close(counted);
  onnx_session_close(frugal);
}

TEST(unsupported_operators_are_all_named_at_creation) {
  CHECK(!open_on(
      ctx, NULL,
      "import my 1; in x; a=my.One(x); b=Two(a); c=my.One(b); y=If(c) g={t=my.Three(x); out t}",
      PLAIN));
  CHECK_INT(status.code, ONNX_ERROR_UNSUPPORTED);
  CHECK_TEXT(status.message, "unsupported operators: my.One, Two, my.Three");
  CHECK(!open_on(ctx, NULL, "opset 99; in x; y=Relu(x)", PLAIN));
  CHECK_HAS(status.message, "Relu at opset 99");
}

TEST(functions_run_with_their_callers_attributes) {
  CHECK_TEXT(computed(ctx,
                      "import my 1; function {in a; b=LeakyRelu(a) alpha=@k; out b} Leak my;"
                      "function {in a; in low; t=my.Leak(a) k=@j; b=Clip(t,low); out b} Outer my;"
                      "const x float[2]{-8,2}; t=my.Outer(x) j=0.5; y=my.Leak(t) k=0.25"),
             "float[2]{-1,2}");
  CHECK_HAS(
      computed(
          ctx,
          "import my 1; function {in a; b=my.F(a); out b} F my; const x float[]{1}; y=my.F(x)"),
      "F calls itself");
  CHECK_TEXT(computed(ctx, "y=Neg(t); t=Abs(x); const x float[]{-1}"), "float[]{-1}");
}

TEST(a_loop_stops_at_the_limit_of_iterations) {
  const char *forever = "const go bool[]{1}; const x float[]{1}; y=Loop(,go,x) body={in i; in c; "
                        "in a; d=Identity(c); b=Neg(a); out d; out b}";
  onnx_session *s = open_on(ctx, NULL, forever, (onnx_session_config){.max_iterations = 100});
  CHECK_HAS(fetch(ctx, s, "y", NULL, 0), "max_iterations");
  CHECK_INT(status.code, ONNX_ERROR_LIMIT);
  onnx_session_close(s);
  s = open_on(ctx, NULL, "const n int64[2]{100000}; y=ConstantOfShape(n)",
              (onnx_session_config){.max_memory = 1 << 20});
  CHECK(strstr(fetch(ctx, s, "y", NULL, 0), "max_memory") || strstr(status.message, "too large"));
  onnx_session_close(s);
}

static int accepts_remote(const char *target) {
  return !strncmp(target, "remote:", 7) || !strcmp(target, "cpu");
}
static void *remote_create(onnx_context *ctx, const onnx_model *model,
                           const onnx_session_options *options) {
  if (!strcmp(options->target, "remote:down") || !model)
    onnx_fail(ctx, ONNX_ERROR_IO, "it is down");
  return onnx_alloc(ctx, 1, 1);
}

TEST(exactly_one_factory_must_accept_the_target) {
  const onnx_factory remote = {"remote:HOST", accepts_remote, remote_create, NULL, NULL},
                     *list = &remote;
  onnx_session_config config = {.factories = &list, .factory_count = 1};
  onnx_session *s = open_on(ctx, "remote:up", chain, config);
  CHECK(s && !status.code);
  onnx_session_close(s);
  CHECK(!open_on(ctx, "remote:down", chain, config));
  CHECK_TEXT(status.message, "it is down");
  CHECK(!open_on(ctx, "gpu", chain, config));
  CHECK_TEXT(status.message,
             "no factory accepts the target 'gpu'; the targets are: cpu, static, remote:HOST");
  CHECK(!open_on(ctx, "cpu", chain, config));
  CHECK_HAS(status.message, "more than one factory");
}

TEST(defaults_nest_and_a_closed_session_is_never_handed_out) {
  onnx_model *model = parse_model(ctx, chain), *other = parse_model(ctx, "");
  onnx_session *empty = onnx_session_create(NULL, NULL, NULL);
  CHECK_HAS(fetch(ctx, empty, "k", NULL, 0), "its outputs are: none");
  CHECK(!onnx_push_model(other, NULL) && !onnx_push_model(model, NULL) &&
        onnx_default_model() == model);
  onnx_session *s = onnx_session_create(NULL, NULL, NULL);
  CHECK_TEXT(fetch(ctx, s, "k", NULL, 0), "float[2]{-10,-20}");
  CHECK_INT(onnx_pop_model(other, &status), ONNX_ERROR_ARGUMENT);
  CHECK(!onnx_pop_model(model, NULL) && !onnx_pop_model(other, NULL) && !onnx_default_model());
  CHECK(!onnx_push_session(empty, NULL) && !onnx_push_session(s, NULL) &&
        onnx_default_session() == s);
  onnx_session_close(s);
  CHECK(!onnx_default_session());
  CHECK(onnx_pop_session(empty, NULL) && !onnx_pop_session(s, NULL) &&
        onnx_default_session() == empty);
  CHECK(!onnx_pop_session(empty, NULL));
  onnx_session_close(empty);
}

static const char network[] = "in x float[N,1,4,4]; const w float[2,1,3,3]{1,-1,2}; const z "
                              "int64[1]{0}; const m int64[1]{-1}; const v float[8,2]{1,0,-1};"
                              "c=Conv(x,w); r=Relu(c); s=Shape(r); n=Gather(s,z); t=Concat(n,m) "
                              "axis=0; f=Reshape(r,t); g=MatMul(f,v); y=Add(g,g); out y";

TEST(a_static_session_fits_the_measured_buffer_and_agrees_with_cpu) {
  const onnx_model *model = parse_model(ctx, network);
  onnx_feed x = feed(ctx, "x", "float[2,1,4,4]{1,2,3,4,5}");
  onnx_session_options options = {"static", {.shapes = &x, .shape_count = 1}};
  onnx_static_needs needs;
  REQUIRE(!onnx_measure_static(model, &options, &needs, NULL));
  options.config.buffer = onnx_alloc(ctx, options.config.buffer_size = needs.buffer_size, 1);
  onnx_session *cpu = onnx_session_create(model, NULL, NULL),
               *s = onnx_session_create(model, &options, &status);
  CHECK_TEXT(fetch(ctx, s, "y", &x, 1), fetch(ctx, cpu, "y", &x, 1));
  CHECK_TEXT(fetch(ctx, s, "c", &x, 1), fetch(ctx, cpu, "c", &x, 1));
  const onnx_array *results[2];
  CHECK_INT(onnx_session_run(s, &x, 1, ONNX_NAMES("c", "y"), results, NULL),
            ONNX_ERROR_UNSUPPORTED);
  CHECK_HAS(fetch(ctx, s, "y", FEEDS(feed(ctx, "x", "float[1,1,4,4]{1}"))),
            "float[2,1,4,4], as it was planned");
  onnx_session_close(cpu);
  onnx_session_close(s);
  for (options.config.buffer_size -= 24; options.config.buffer_size > 40;
       options.config.buffer_size -= 40) {
    CHECK(!onnx_session_create(model, &options, &status));
    CHECK_HAS(status.message, "too small");
  }
  CHECK(!open_on(ctx, "static", "in x float[2]; y=NonZero(x); out y", PLAIN));
  CHECK_HAS(status.message, "do not depend on data");
}

TEST(a_static_session_checks_the_arguments_that_are_fed) {
  onnx_session *s = open_on(
      ctx, "static", "opset 14; const x float[2]{1,2}; in a int32[]; y=CumSum(x,a); out y", PLAIN);
  CHECK_HAS(fetch(ctx, s, "y", FEEDS(feed(ctx, "a", "int32[]{1}"))), "axis 1 is out of range");
  CHECK_TEXT(fetch(ctx, s, "y", FEEDS(feed(ctx, "a", "int32[]{0}"))), "float[2]{1,3}");
  onnx_session_close(s);
}

TEST(a_static_session_says_what_it_cannot_plan) {
  const char *texts[] = {"in x float[2]; in p int64[2]; y=Pad(x,p); out y",
                         "opset 20; in x float[1,4,1]; in a int64[]; y=DFT(x,,a); out y",
                         "in n int64[]; y=Range(n,n,n); out y"};
  for (size_t i = 0; i < COUNT(texts); i++) {
    CHECK(!open_on(ctx, "static", texts[i], PLAIN));
    CHECK_HAS(status.message, "do not depend on data");
  }
}

TEST(a_session_survives_the_failure_of_each_allocation) {
  const char *texts[] = {
      network, "in x float[2,1,4,4]; const n int64[]{3}; e=SequenceEmpty(); s=Loop(n,,e) body={in "
               "i; in c; in a; d=Identity(c);"
               "t=Neg(x); b=SequenceInsert(a,t); out d; out b}; y=ConcatFromSequence(s) axis=0"};
  onnx_feed x = feed(ctx, "x", "float[2,1,4,4]{1,2,3,4,5}");
  for (size_t i = 0; i < COUNT(texts); i++) {
    const onnx_model *model = parse_model(ctx, texts[i]);
    onnx_session *whole = onnx_session_create(model, NULL, NULL);
    const char *expected = fetch(ctx, whole, "y", &x, 1);
    onnx_session_close(whole);
    for (failing_heap heap = {1, 0, 0}; heap.fail_at;
         heap.fail_at = status.code ? heap.fail_at + 1 : 0, heap.requests = 0) {
      onnx_session *s = onnx_session_create(
          model, &(onnx_session_options){.config = {.allocate = failing_allocate, .user = &heap}},
          &status);
      const char *got = fetch(ctx, s, "y", &x, 1);
      onnx_status first = status;
      if (first.code) CHECK_INT(first.code, ONNX_ERROR_MEMORY);
      if (s) CHECK_TEXT(first.code ? fetch(ctx, s, "y", &x, 1) : got, expected);
      status = first;
      onnx_session_close(s);
      CHECK_INT(heap.live, 0);
    }
  }
}

static void copy_rule(onnx_call *call) { onnx_out_like(call, 0, onnx_in(call, 0)); }

TEST(what_a_failed_search_gives_may_be_passed_on) {
  size_t count = 1;
  CHECK(onnx_tensor_count(NULL) == -1 && onnx_array_count(NULL) == -1 && !onnx_array_bytes(NULL));
  CHECK(!onnx_get_graphs(NULL, &count) && !count && !onnx_session_inputs(NULL, NULL));
  CHECK(!onnx_clone_graph(ctx, NULL));
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_ARGUMENT, "null");
  const onnx_operator own = {.op_type = "Neg", .rule = copy_rule, .flags = ONNX_VIEW}, *list = &own;
  onnx_session *s = open_on(ctx, NULL, "const x float[]{2}; y=Neg(x)",
                            (onnx_session_config){.operators = &list, 1});
  CHECK_TEXT(fetch(ctx, s, "y", NULL, 0), "float[]{2}");
  onnx_session_close(s);
}

TEST(a_session_takes_its_depth_and_its_shapes_from_the_config) {
  CHECK(!open_on(ctx, NULL, "in c bool[]; y=If(c) then_branch={out c} else_branch={out c}",
                 (onnx_session_config){.max_depth = 4}));
  CHECK_HAS(status.message, "max_depth, which is 4");
  onnx_feed shape = {"q", {.rank = 2, .dims = {1, 3}}};
  CHECK(!open_on(ctx, "static", chain, (onnx_session_config){.shapes = &shape, 1}));
  CHECK_HAS(status.message, "no value 'q'");
  shape.name = "x";
  CHECK(!open_on(ctx, "static", chain, (onnx_session_config){.shapes = &shape, 1}));
  CHECK_HAS(status.message, "'x' must be float[?,2]");
}
