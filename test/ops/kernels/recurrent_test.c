/* The recurrent kernel, called alone. */
#include "test.h"

#include "extras/ops/kernels/recurrent.h"

#include <math.h>

static void multiply_plainly(void *user, const onnxi_rnn_product *product) {
  (void)user;
  for (size_t i = 0; i < product->m; i++) {
    for (size_t j = 0; j < product->n; j++) {
      float *c = &product->c[i * product->c_step + j];
      float sum = product->beta == 0 ? 0 : product->beta * *c;
      for (size_t k = 0; k < product->k; k++)
        sum += product->a[i * product->a_step + k] * product->b[j * product->k + k];
      *c = sum;
    }
  }
}

/* Each state is the input plus twice the last state, forward and then backward. */
TEST(the_recurrent_kernel_runs_in_the_workspace_that_it_asks_for) {
  (void)ctx;
  const float x[] = {1, 2, 3};
  const float w[] = {1, 1};
  const float r[] = {2, 2};
  const int expected[] = {1, 17, 4, 8, 11, 3};
  onnxi_rnn_params params = {.cell = onnxi_rnn_step,
                             .gates = ONNXI_RNN_GATES,
                             .steps = 3,
                             .batch = 1,
                             .input_size = 1,
                             .hidden_size = 1,
                             .directions = 2,
                             .clip = INFINITY,
                             .multiply = multiply_plainly};
  params.activations[0][0].of_value = onnxi_rnn_relu;
  params.activations[1][0].of_value = onnxi_rnn_relu;
  for (int at_once = 0; at_once <= 1; at_once++) {
    float y[6] = {0};
    onnxi_rnn_tensors tensors = {.x = x, .w = w, .r = r, .y = y};
    params.projects_at_once = at_once;
    float *workspace = malloc(onnxi_rnn_workspace_size(&params));
    REQUIRE(workspace);
    onnxi_rnn(&params, &tensors, workspace);
    free(workspace);
    for (size_t i = 0; i < COUNT(y); i++) CHECK_INT(y[i], expected[i]);
  }
}
