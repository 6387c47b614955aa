/* Turns a forest into the tables that generated code walks. Its thresholds may be doubles, and
 * become the floats that decide alike for every float input. */
#include "forest_tables.h"

#include <float.h>
#include <math.h>

/* ---- Thresholds ---- */

static float float_at_or_below(double value) {
  if (value > (double)FLT_MAX && !isinf(value)) return FLT_MAX;
  if (value < (double)-FLT_MAX) return -INFINITY;
  float nearest = (float)value;
  return (double)nearest > value ? nextafterf(nearest, -INFINITY) : nearest;
}

static int equals_some_float(double value) { return (double)float_at_or_below(value) == value; }

static float float_threshold(const onnxi_tree_node *node) {
  if (node->mode == ONNXI_TREE_LEQ || node->mode == ONNXI_TREE_GT)
    return float_at_or_below(node->split);
  if (node->mode == ONNXI_TREE_LT || node->mode == ONNXI_TREE_GTE)
    return -float_at_or_below(-node->split);
  return equals_some_float(node->split) ? (float)node->split : NAN;
}

/* Leaves out the members that no float equals. Gives the new position of each member. */
static const size_t *flash_tree_members(onnxi_compiler *compiler, const onnxi_forest *forest,
                                        onnxi_trees_params *params) {
  size_t count = forest->member_count;
  size_t *positions = (size_t *)onnx_scratch(compiler->ctx, count + 1, sizeof *positions);
  float *members = (float *)onnx_scratch(compiler->ctx, count + 1, sizeof *members);
  if (!positions || !members) return NULL;
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    double member = forest->members[i];
    positions[i] = kept;
    if (isnan(member) || equals_some_float(member)) members[kept++] = (float)member;
  }
  positions[count] = kept;
  members[kept++] = NAN;
  params->members = (const float *)onnxi_flash_copy(compiler, "members", ONNX_FLOAT, members, kept);
  return positions;
}

/* ---- Tables. Each function takes the link that leads to each of the forest's nodes ---- */

static void number_tree_nodes(const onnxi_forest *forest, onnxi_trees_params *params,
                              size_t *links) {
  for (size_t i = 0; i < forest->node_count; i++)
    if (forest->nodes[i].mode != ONNXI_TREE_LEAF) links[i] = params->branch_count++;
  for (size_t i = 0; i < forest->node_count; i++) {
    if (forest->nodes[i].mode != ONNXI_TREE_LEAF) continue;
    links[i] = params->branch_count + params->vote_count;
    for (uint32_t vote = forest->nodes[i].feature; vote; vote = forest->votes[vote - 1].next)
      params->vote_count++;
  }
  for (size_t i = 0; i < forest->node_count; i++)
    if (forest->nodes[i].mode == ONNXI_TREE_LEAF && !forest->nodes[i].feature)
      links[i] = params->branch_count + params->vote_count;
}

static void flash_tree_branches(onnxi_compiler *compiler, const onnxi_forest *forest,
                                onnxi_trees_params *params, const size_t *links) {
  onnxi_tree_branch *branches =
      ONNXI_FLASH_STRUCTS(compiler, "branches", onnxi_tree_branch, params->branch_count);
  if (!branches) return;
  params->branches = branches;
  const size_t *member_positions = NULL;
  for (size_t i = 0; i < forest->node_count; i++) {
    const onnxi_tree_node *node = &forest->nodes[i];
    if (node->mode == ONNXI_TREE_LEAF) continue;
    onnxi_tree_branch *branch = &branches[links[i]];
    branch->feature = (uint16_t)node->feature;
    branch->mode = node->mode;
    branch->missing_is_true = node->missing_is_true;
    branch->split = float_threshold(node);
    if (node->mode != ONNXI_TREE_MEMBER) continue;
    if (!member_positions) member_positions = flash_tree_members(compiler, forest, params);
    if (!member_positions) return;
    size_t start = onnxi_min_size((size_t)node->split, forest->member_count);
    branch->split = (float)member_positions[start];
  }
}

static void flash_tree_links(onnxi_compiler *compiler, const onnxi_forest *forest,
                             onnxi_trees_params *params, const size_t *links) {
  size_t count = 2 * params->branch_count + forest->root_count;
  uint32_t *table = (uint32_t *)onnx_scratch(compiler->ctx, count, sizeof *table);
  if (!table) return;
  size_t at = 0;
  for (size_t i = 0; i < forest->node_count; i++) {
    if (forest->nodes[i].mode == ONNXI_TREE_LEAF) continue;
    table[at++] = (uint32_t)links[forest->nodes[i].next[0]];
    table[at++] = (uint32_t)links[forest->nodes[i].next[1]];
  }
  for (size_t i = 0; i < forest->root_count; i++) table[at++] = (uint32_t)links[forest->roots[i]];
  if (params->branch_count + params->vote_count > UINT16_MAX) {
    params->long_links =
        (const uint32_t *)onnxi_flash_copy(compiler, "links", ONNX_UINT32, table, count);
    return;
  }
  uint16_t *narrow = (uint16_t *)onnxi_flash_array(compiler, "links", ONNX_UINT16, count);
  for (size_t i = 0; narrow && i < count; i++) narrow[i] = (uint16_t)table[i];
  params->short_links = narrow;
}

static void flash_tree_votes(onnxi_compiler *compiler, const onnxi_forest *forest,
                             onnxi_trees_params *params) {
  size_t count = params->vote_count;
  float *weights = (float *)onnxi_flash_array(compiler, "weights", ONNX_FLOAT, count);
  uint16_t *targets = (uint16_t *)onnxi_flash_array(compiler, "targets", ONNX_UINT16, count);
  if (!weights || !targets) return;
  size_t at = 0;
  for (size_t i = 0; i < forest->node_count; i++) {
    if (forest->nodes[i].mode != ONNXI_TREE_LEAF) continue;
    for (uint32_t number = forest->nodes[i].feature; number; at++) {
      const onnxi_tree_vote *vote = &forest->votes[number - 1];
      weights[at] = (float)vote->weight;
      targets[at] = (uint16_t)vote->target;
      if (vote->next) targets[at] |= ONNXI_MORE_VOTES;
      number = vote->next;
    }
  }
  params->weights = weights;
  params->targets = targets;
}

void onnxi_flash_forest(onnxi_compiler *compiler, const onnxi_forest *forest,
                        onnxi_trees_params *params) {
  size_t *links = (size_t *)onnx_scratch(compiler->ctx, forest->node_count, sizeof *links);
  if (!links) return;
  params->tree_count = forest->root_count;
  number_tree_nodes(forest, params, links);
  flash_tree_links(compiler, forest, params, links);
  if (params->branch_count) flash_tree_branches(compiler, forest, params, links);
  if (params->vote_count) flash_tree_votes(compiler, forest, params);
  if (!forest->base_count) return;
  float *bases = (float *)onnxi_flash_array(compiler, "bases", ONNX_FLOAT, forest->base_count);
  for (size_t i = 0; bases && i < forest->base_count; i++) bases[i] = (float)forest->bases[i];
  params->bases = bases;
  params->base_count = forest->base_count;
}
