/* Running a model. SPDX-License-Identifier: MIT
 *
 *     onnx_status status;
 *     onnx_session *session = onnx_session_create(model, NULL, &status);
 *     onnx_feed x = {"x", {ONNX_FLOAT, 2, {1, 3}, numbers}};
 *     const onnx_array *y;
 *     if (!session || onnx_session_run(session, &x, 1, ONNX_NAMES("y"), &y, &status))
 *       fprintf(stderr, "%s\n", status.message);
 *     onnx_session_close(session);
 *
 * A session only reads its model, which must outlive it; so sessions on several threads can share
 * one. A session serves one thread at a time. Every `status` may be null. */
#ifndef ONNXC_SESSION_H
#define ONNXC_SESSION_H

#include "onnx_ops.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnx_session onnx_session;
typedef struct onnx_factory onnx_factory;

/* A value for an input, an initializer or any node's output. It is only read. */
typedef struct onnx_feed {
  const char *name;
  onnx_array value;
} onnx_feed;

/* Zero is the default. Lists must outlive the session. */
typedef struct onnx_session_config {
  const onnx_operator *const *operators; /* your own, which go before the built-in ones */
  size_t operator_count;
  const onnx_factory *const *factories; /* your own, beside cpu and static */
  size_t factory_count;
  void *buffer; /* static: all its memory. Without one it allocates, once */
  size_t buffer_size;
  const onnx_feed *shapes; /* static: the shapes of inputs with open sizes, which else are 1 */
  size_t shape_count;
  onnx_allocator allocate; /* the default is malloc and free */
  void *user;              /* for the callbacks here, and for your factories */
  size_t max_memory;       /* for the plan, and again for the values; the default is no limit */
  size_t max_nodes;   /* with functions expanded; the default is a million more than the graph */
  uint32_t max_depth; /* as in onnx_options; a subgraph or a function call is three levels */
  uint64_t max_iterations; /* runs of subgraphs in one run; the default is no limit */
  /* cpu: calls task(data, i) for each i below `count`, on up to `threads` threads, and waits. */
  void (*parallel_for)(void *user, size_t count, void (*task)(void *data, size_t i), void *data);
  size_t threads;
  void (*observe)(void *user, const onnx_node *node, int done); /* before and after each node */
  uint32_t portable; /* cpu: no instruction-set code, and no packed copies of weights */
  const onnx_operator *(*built_in)(size_t index); /* see onnx_session_create_with */
} onnx_session_config;

typedef struct onnx_session_options {
  const char *target; /* "cpu", which is the default; "static"; or one that your factory accepts */
  onnx_session_config config;
} onnx_session_options;

/* Returns null on failure. Exactly one factory must accept the target. A null `model` is this
 * thread's default model, or an empty one. Refuses unsupported operators, naming them all. */
ONNX_LINKAGE onnx_session *onnx_session_create(const onnx_model *model,
                                               const onnx_session_options *options,
                                               onnx_status *status);
/* Links only this factory, and only the config's operators: the built-in ones if its `built_in` is
 * onnx_operator_at. */
ONNX_LINKAGE onnx_session *onnx_session_create_with(const onnx_factory *factory,
                                                    const onnx_model *model,
                                                    const onnx_session_options *options,
                                                    onnx_status *status);
ONNX_LINKAGE void onnx_session_close(onnx_session *session); /* accepts null */

/* Computes only what the fetches need, and returns the status's code. The results belong to the
 * session and last until the next run ends, so they can be fed to it; in a static session, only
 * until it starts, and one that only reshapes a feed points into that feed. They are null after a
 * failure. */
ONNX_LINKAGE int onnx_session_run(onnx_session *session, const onnx_feed *feeds, size_t feed_count,
                                  const char *const *fetches, size_t fetch_count,
                                  const onnx_array **results, onnx_status *status);

/* The inputs that must be fed, and the graph's outputs: each a name and the declared type and
 * shape, with ONNX_UNKNOWN for an open size. They last as long as the session. `count` may be null.
 */
ONNX_LINKAGE const onnx_feed *onnx_session_inputs(const onnx_session *session, size_t *count);
ONNX_LINKAGE const onnx_feed *onnx_session_outputs(const onnx_session *session, size_t *count);

/* ---- Factories ---- */

/* The functions fail with onnx_fail. `ctx` is the session's, and is freed with it; within `run`,
 * its scratch memory lasts for that run. */
struct onnx_factory {
  const char *target;
  int (*accepts)(const char *target); /* null to accept only `target` */
  void *(*create)(onnx_context *ctx, const onnx_model *model, const onnx_session_options *options);
  void (*run)(onnx_context *ctx, void *state, const onnx_feed *feeds, size_t feed_count,
              const char *const *fetches, size_t fetch_count, const onnx_array **results);
  void (*close)(void *state); /* may be null */
};

/* cpu: any shapes, tuned kernels, work on constants done once. static: one plan for fixed shapes in
 * the caller's buffer, no allocation in a run, weights used where they lie. */
ONNX_LINKAGE const onnx_factory *onnx_cpu_factory(void);
ONNX_LINKAGE const onnx_factory *onnx_static_factory(void);

typedef struct onnx_static_needs {
  size_t buffer_size;    /* enough on this machine, and so on any with pointers no wider */
  size_t copied_weights; /* of those, for weights that are unaligned or not stored raw */
} onnx_static_needs;
/* Plans a static session on the heap, without its buffer. Returns the status's code. */
ONNX_LINKAGE int onnx_measure_static(const onnx_model *model, const onnx_session_options *options,
                                     onnx_static_needs *needs, onnx_status *status);

/* ---- Defaults: a stack of models and one of sessions for each thread, up to 64 deep ----
 * They are left out with ONNX_NO_DEFAULTS, and without malloc or thread-local storage. */

#if !defined ONNX_NO_DEFAULTS && (defined ONNX_NO_MALLOC || defined __TINYC__)
#define ONNX_NO_DEFAULTS
#endif
#ifndef ONNX_NO_DEFAULTS
/* Each returns the status's code. Only the innermost can be popped. */
ONNX_LINKAGE int onnx_push_model(onnx_model *model, onnx_status *status);
ONNX_LINKAGE int onnx_pop_model(const onnx_model *model, onnx_status *status);
ONNX_LINKAGE int onnx_push_session(onnx_session *session, onnx_status *status);
ONNX_LINKAGE int onnx_pop_session(const onnx_session *session, onnx_status *status);
/* The innermost, or null; also null if that session is closed. Close a session on the thread that
 * pushed it, or after it was popped. */
ONNX_LINKAGE onnx_model *onnx_default_model(void);
ONNX_LINKAGE onnx_session *onnx_default_session(void);
#endif

#ifdef __cplusplus
}
#endif
#endif
