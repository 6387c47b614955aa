/* Lists a model's weights, wherever they are: initializers, Constant nodes, subgraphs, functions
 * and external files. Usage: list_weights MODEL */
#include "onnx_files.h"

/* A name may hold anything, even a terminal's control characters. Those are printed as "?". */
static void print_name(onnx_string name) {
  while (name.size) {
    size_t length = onnx_printable(name);
    if (length) {
      printf("%.*s", (int)length, name.data);
    } else {
      putchar('?');
      length = 1;
    }
    name.data += length;
    name.size -= length;
  }
  putchar('\n');
}

static void list_weight(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  double *total = user;
  (void)ctx;
  (void)temporary;
  printf("%s[", onnx_data_type_name(tensor->data_type));
  for (size_t i = 0; i < tensor->dims.count; i++) {
    if (i > 0) putchar(',');
    printf("%lld", (long long)tensor->dims.data[i]);
  }
  printf("] ");
  print_name(tensor->name);
  int64_t count = onnx_tensor_count(tensor);
  if (count > 0) *total += (double)count;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: list_weights MODEL\n", stderr);
    return 2;
  }
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model;
  double total = 0;
  int error = onnx_open_model(ctx, argv[1], NULL, &model);
  if (!error) error = onnx_visit_tensors(ctx, model, list_weight, &total);
  if (!error) printf("%.0f values\n", total);
  if (error) fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return error ? 1 : 0;
}
