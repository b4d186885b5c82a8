/*
 * sort.c
 *		Stands in for Sort and Incremental Sort.
 *
 * It first asks its input for the order.  A scan can give it by series and time for next to
 * nothing, also from below a hash join.  What is left is sorted one partition at a time.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "upper/blocks.h"
#include "upper/kinds.h"
#include "upper/ordering.h"

/* With a bound, the rows are cut back to it when there are twice as many, and this many. */
#define MIN_TRIM_ROWS 2048

typedef struct Sorting
{
	CedNode node;
	int nkeys;
	CedWish *wishes;
	CedComparison *keys;
	int presorted; /* keys */

	CedBlocks *blocks;
	CedOrdering *ordering;
	uint32 returned; /* of the block */
	CedExecBatch batch;
} Sorting;

static bool
sort_is_possible(const Plan *plan)
{
	const Sort *sort = (const Sort *) plan;

	for (int i = 0; i < sort->numCols; i++)
		if (!ced_can_order(sort->sortOperators[i], ced_input_type(plan, sort->sortColIdx[i])))
			return false;
	return true;
}

static List *
sort_expressions(const Plan *plan)
{
	return ced_append_keys(NIL, plan, ((const Sort *) plan)->sortColIdx,
						   ((const Sort *) plan)->numCols);
}

static void
sort_init(CedNode *node)
{
	Sorting *s = (Sorting *) node;
	const Sort *plan = (Sort *) node->state->plan;
	CedShape used = ced_shape_narrow(node->outer->shape, node->program->used, 0, 0);

	s->nkeys = plan->numCols;
	s->wishes = palloc(s->nkeys * sizeof(CedWish));
	s->keys = palloc(s->nkeys * sizeof(CedComparison));
	for (int i = 0; i < s->nkeys; i++)
	{
		s->wishes[i] = (CedWish){plan->sortColIdx[i] - 1, plan->sortOperators[i],
								 plan->collations[i], plan->nullsFirst[i]};
		ced_comparison_init_order(&s->keys[i], plan->sortColIdx[i] - 1,
								  ced_input_type(&plan->plan, plan->sortColIdx[i]),
								  plan->sortOperators[i], plan->collations[i], plan->nullsFirst[i]);
	}
	s->batch.vectors = ced_shape_vectors(&used);
}

static void
sort_open(CedNode *node)
{
	Sorting *s = (Sorting *) node;

	if (IsA(node->state, IncrementalSortState))
		s->presorted = ((IncrementalSort *) node->state->plan)->nPresortedCols;
	else if (node->bound == 0)
		s->presorted = ced_node_arrange(node->outer, s->wishes, s->nkeys);
	if (node->bound > 0)
		ExecSetTupleBound(node->bound, node->state);
	s->blocks =
		ced_blocks_create(node, s->keys, s->presorted, CED_SORT_OVERHEAD - CED_RUN_OVERHEAD);
	s->blocks->nrun_keys = s->nkeys;
	s->blocks->run_overhead = CED_RUN_OVERHEAD;
	s->ordering = ced_ordering_create(s->keys, s->nkeys, s->blocks->store);
}

static int
sort_arrange(CedNode *node, CedWish *wishes, int count)
{
	const Sorting *s = (Sorting *) node;
	int i = 0;

	while (i < Min(count, s->nkeys) && wishes[i].column == s->wishes[i].column &&
		   wishes[i].collation == s->wishes[i].collation &&
		   (!OidIsValid(wishes[i].ordering) || (wishes[i].ordering == s->wishes[i].ordering &&
												wishes[i].nulls_first == s->wishes[i].nulls_first)))
		i++;
	return i;
}

static void
sort_all(Sorting *s)
{
	ced_ordering_begin(s->ordering, s->blocks->store->count);
	ced_ordering_sort(s->ordering, 0, 0, s->blocks->store->count);
}

/* Drops the rows whose first key puts them after a stored row. */
static void
drop_later_rows(Sorting *s, const CedExecBatch *batch, uint32 last, CedRows *rows)
{
	CedComparison *key = &s->keys[0];
	const CedStoredColumn *column = &s->blocks->store->columns[key->column];
	CedVector *vector = batch->vectors[key->column];
	const int64 *words = ced_words(vector);
	bool isnull = ced_stored_isnull(column, last);
	int64 word = column->words[last];

	ced_foreach_row(row, rows)
		if (ced_words_compare(key, words[row], ced_vector_isnull(vector, row), word, isnull) > 0)
			ced_bit_clear(rows->words, row);
}

/* Makes a block of just the first rows.  Those that it has kept so far lie sorted at the start. */
static bool
read_first_rows(Sorting *s)
{
	CedRowStore *store = s->blocks->store;
	int64 bound = s->node.bound;
	bool is_trimmed = false;
	const CedExecBatch *batch;

	while ((batch = ced_node_next(s->node.outer)) != NULL)
	{
		CedRows rows = batch->rows;

		if (is_trimmed)
			drop_later_rows(s, batch, (uint32) bound - 1, &rows);
		ced_row_store_add(store, batch->vectors, &rows);
		if (store->count >= MIN_TRIM_ROWS && store->count / 2 >= bound)
		{
			sort_all(s);
			ced_row_store_keep(store, s->ordering->rows, (uint32) bound);
			is_trimmed = true;
		}
		if (ced_row_store_exceeds(store, CED_SORT_OVERHEAD, ced_work_mem()))
		{
			ced_blocks_hand_over(s->blocks);
			return false;
		}
	}
	sort_all(s);
	s->blocks->count = (uint32) Min(store->count, bound);
	return store->count > 0;
}

static bool
read_block(Sorting *s)
{
	const CedBlocks *blocks = s->blocks;

	if (s->node.bound > 0 && s->presorted == 0)
		return !s->node.is_handed_over && s->node.outer->op.state == CED_OPERATOR_RUNNING &&
			   read_first_rows(s);
	if (!ced_blocks_next(s->blocks))
		return false;
	ced_ordering_begin(s->ordering, blocks->count);
	for (uint32 i = 0; i < blocks->npartitions; i++)
		ced_ordering_sort_runs(s->ordering, s->presorted, i > 0 ? blocks->ends[i - 1] : 0,
							   blocks->ends[i]);
	return true;
}

static const CedExecBatch *
sort_produce(CedNode *node)
{
	Sorting *s = (Sorting *) node;
	int count;

	if (s->presorted == s->nkeys)
		return ced_node_next(node->outer);
	if (s->returned >= s->blocks->count)
	{
		if (!read_block(s))
			return NULL;
		s->returned = 0;
	}
	count = (int) Min(s->blocks->count - s->returned, CED_PAGE_ROWS);
	ced_row_store_read(s->blocks->store, s->ordering->rows + s->returned, 0, count,
					   s->batch.vectors);
	s->returned += count;
	return ced_batch_choose_all(&s->batch, count);
}

const CedNodeKind ced_sort_kind = {
	.name = "Sort",
	.is_possible = sort_is_possible,
	.expressions = sort_expressions,
	.size = sizeof(Sorting),
	.init = sort_init,
	.methods = {.produce = sort_produce, .open = sort_open, .arrange = sort_arrange}};
