/*
 * hash_join.c
 *		Stands in for Hash Join.
 *
 * The inner side is read first, so that its keys can choose the series of a scan on the outer.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "upper/join.h"
#include "upper/key_table.h"
#include "upper/kinds.h"

/* More keys are not worth a test in the scan. */
#define MAX_NARROWING_KEYS 10000

#define FEW_RUNS 2

typedef struct Hashing
{
	CedJoin join;
	CedKeyTable *table;
	CedNumbering numbering;
	uint32 *numbers; /* of each stored row's key */
	uint32 capacity;
	uint32 *ends; /* of each key's places; NULL if each key has the row of its number */
} Hashing;

static bool
hash_is_possible(const Plan *plan)
{
	return !plan->parallel_aware &&
		   ced_join_is_possible(plan, ((const HashJoin *) plan)->hashclauses);
}

static List *
hash_expressions(const Plan *plan)
{
	return ced_join_expressions(plan, ((const HashJoin *) plan)->hashclauses);
}

static void
drop_null_keys(const CedJoin *join, CedVector **keys, CedRows *rows)
{
	for (int i = 0; i < join->nkeys; i++)
		ced_rows_intersect(rows, &keys[i]->valid);
}

static void
hash_match(CedJoin *join)
{
	Hashing *h = (Hashing *) join;
	uint32 *numbers = h->numbering.numbers;
	int first = 0;
	int end = ced_rows_end(&join->pending);
	CedRows rows = join->pending;
	CedRows nulls = join->pending;

	drop_null_keys(join, join->outer_keys, &rows);
	ced_rows_subtract(&nulls, &rows);
	if (!ced_rows_empty(&rows))
		ced_key_table_find(h->table, join->outer_keys, &rows, false, &h->numbering);
	ced_foreach_row(row, &nulls)
		numbers[row] = CED_NO_ROW;

	/* Mostly a batch is of one series, or else is cut into such. */
	join->chunk = join->pending;
	join->is_uniform = h->ends == NULL && ced_rows_empty(&nulls) && h->numbering.nruns > 0 &&
					   h->numbering.nruns <= FEW_RUNS;
	if (join->is_uniform)
	{
		end = (first = h->numbering.starts[0]) + 1;
		ced_rows_fill(&join->chunk, h->numbering.starts[1]);
		ced_rows_intersect(&join->chunk, &join->pending);
	}

	/* The other rows have numbers from earlier batches, or from their run. */
	for (int row = first; h->ends == NULL && row < end; row++)
	{
		join->first[row] = numbers[row];
		join->end[row] = numbers[row] + (numbers[row] != CED_NO_ROW);
	}
	for (int row = 0; h->ends != NULL && row < end; row++)
	{
		join->first[row] = numbers[row] != CED_NO_ROW ? h->ends[numbers[row]] : 0;
		join->end[row] = numbers[row] != CED_NO_ROW ? h->ends[numbers[row] + 1] : 0;
	}
}

static void
hash_init(CedNode *node)
{
	Hashing *h = (Hashing *) node;

	ced_join_init(&h->join, ((HashJoin *) node->state->plan)->hashclauses, true);
	h->join.match = hash_match;
	h->table = ced_key_table_create(h->join.keys, h->join.nkeys);
	h->table->expected = (uint32) Min(
		Min(node->inner->state->plan->plan_rows, (double) get_hash_memory_limit() / 64),
		CED_MAX_STORED_ROWS);
}

/* A row with a NULL in its key is found by nobody, but a right join returns it. */
static void
add_inner(Hashing *h, const CedExecBatch *batch)
{
	CedJoin *join = &h->join;
	CedVector **keys = join->inner_row + join->inner_shape.count;
	uint32 count = join->store->count;
	CedRows rows = batch->rows;

	ced_join_load_inner(join, batch);
	if (!ced_join_keeps_inner(join))
		drop_null_keys(join, keys, &rows);
	if (ced_rows_empty(&rows))
		return;
	ced_key_table_find(h->table, keys, &rows, true, &h->numbering);
	ced_row_store_add(join->store, join->inner_row, &rows);
	h->numbers = ced_reserve(h->numbers, sizeof(uint32), &h->capacity, join->store->count);
	ced_foreach_row(row, &rows)
		h->numbers[count++] = h->numbering.numbers[row];
}

/* Lists the rows by key. */
static void
place_rows(Hashing *h)
{
	uint32 count = h->join.store->count;
	uint32 *places = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(uint32));

	h->ends = palloc_extended(((size_t) h->table->count + 2) * sizeof(uint32),
							  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (uint32 row = 0; row < count; row++)
		h->ends[h->numbers[row] + 2]++;
	for (uint32 number = 2; number < h->table->count + 2; number++)
		h->ends[number] += h->ends[number - 1];
	for (uint32 row = 0; row < count; row++)
		places[h->ends[h->numbers[row] + 1]++] = row;
	h->join.places = places;
}

static void
narrow_outer(Hashing *h, int key)
{
	CedJoin *join = &h->join;
	const OpExpr *equality = list_nth(((HashJoin *) join->node.state->plan)->hashclauses, key);
	int outer = ced_formula_column(join->operands[0][key]);
	int inner = ced_formula_column(join->operands[1][key]);
	Oid type = exprType(lsecond(equality->args));
	ScalarArrayOpExpr *test = makeNode(ScalarArrayOpExpr);
	ArrayBuildState *values;

	if (outer < 0 || inner < 0 || !OidIsValid(get_array_type(type)))
		return;
	values = initArrayResult(type, CurrentMemoryContext, false);

	/* Keys are numbered as they first appear. */
	for (uint32 row = 0, next = 0; next < h->table->count; row++)
	{
		const CedStoredColumn *column = &join->store->columns[inner];

		if (h->numbers[row] < next)
			continue;
		next++;
		accumArrayResult(values, ced_word_datum(join->keys[key].carrier, column->words[row]),
						 ced_stored_isnull(column, row), type, CurrentMemoryContext);
	}
	test->opno = equality->opno;
	test->opfuncid = equality->opfuncid;
	test->useOr = true;
	test->inputcollid = equality->inputcollid;
	test->args =
		list_make2(NULL, makeConst(get_array_type(type), -1, InvalidOid, -1,
								   makeArrayResult(values, CurrentMemoryContext), false, false));
	ced_node_narrow(join->node.outer, outer, test);
}

static bool
is_too_large(const Hashing *h)
{
	size_t limit = get_hash_memory_limit();
	size_t keys = ced_key_table_memory(h->table);

	return keys > limit || ced_row_store_exceeds(h->join.store, 2 * sizeof(uint32), limit - keys);
}

static void
hash_open(CedNode *node)
{
	Hashing *h = (Hashing *) node;
	CedJoin *join = &h->join;
	PlanState *hash = innerPlanState(node->state);
	const CedExecBatch *batch;

	ced_node_open(node->inner);
	while ((batch = ced_node_next(node->inner)) != NULL)
	{
		add_inner(h, batch);
		if (is_too_large(h))
		{
			ced_node_hand_over(node, &outerPlanState(hash), join->store, node->inner, NULL);
			ced_node_hand_over(node, &outerPlanState(node->state), NULL, node->outer, NULL);
			return;
		}
	}
	if (hash->instrument != NULL)
	{
		InstrStartNode(hash->instrument);
		InstrStopNode(hash->instrument, join->store->count);
	}
	memset(h->numbering.numbers, -1, sizeof(h->numbering.numbers));
	if (h->table->count < join->store->count)
		place_rows(h);
	if (ced_join_keeps_inner(join))
		join->inner_matched =
			palloc_extended(join->store->count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	if (ced_join_keeps_outer(join))
		return;
	join->is_empty = join->store->count == 0;
	for (int i = 0; !join->is_empty && h->table->count <= MAX_NARROWING_KEYS && i < join->nkeys;
		 i++)
		narrow_outer(h, i);
}

const CedNodeKind ced_hash_join_kind = {.name = "Hash Join",
										.is_possible = hash_is_possible,
										.expressions = hash_expressions,
										.size = sizeof(Hashing),
										.init = hash_init,
										.methods = {.produce = ced_join_produce,
													.open = hash_open,
													.arrange = ced_join_arrange,
													.narrow = ced_join_narrow}};
