/* Lists a model's weights, wherever they are: initializers, Constant nodes, subgraphs, functions
 * and external files. Usage: list_weights MODEL */
#include "onnx_files.h"

/* A name may hold anything, also a terminal's control characters. */
static void print_name(onnx_string name) {
  for (size_t i = 0, length; i < name.size; i += length ? length : 1) {
    length = onnx_printable((onnx_string){name.data + i, name.size - i});
    printf("%.*s", length ? (int)length : 1, length ? name.data + i : "?");
  }
  putchar('\n');
}

static void list(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *total) {
  (void)ctx, (void)temporary;
  printf("%s[", onnx_data_type_name(tensor->data_type));
  for (size_t i = 0; i < tensor->dims.count; i++)
    printf(i ? ",%lld" : "%lld", (long long)tensor->dims.data[i]);
  printf("] ");
  print_name(tensor->name);
  if (onnx_tensor_count(tensor) > 0) *(double *)total += (double)onnx_tensor_count(tensor);
}

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: list_weights MODEL\n", stderr), 2;
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model;
  double total = 0;
  int failed =
      onnx_open_model(ctx, argv[1], NULL, &model) || onnx_visit_tensors(ctx, model, list, &total);
  if (failed)
    fprintf(stderr, "%s\n", onnx_message(ctx));
  else
    printf("%.0f values\n", total);
  onnx_destroy(ctx);
  return failed;
}
