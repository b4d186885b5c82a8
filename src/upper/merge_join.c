/*
 * merge_join.c
 *		Stands in for Merge Join, as of two series on their time.
 *
 * The store is a window on the inner side: from the current key to the end of the last batch read.
 * If the rows of one key outgrow it, they go to a tuplestore, which is read for each outer row.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "upper/join.h"
#include "upper/kinds.h"

typedef struct Merging
{
	CedJoin join;
	const CedStoredColumn *inner_keys;
	const int64 **outer_words;
	bool is_plain;	/* all keys are ascending integers */
	bool has_ended; /* the inner input */

	/* The stored rows before "low" are done with, and those up to "high" have its key. */
	uint32 low;
	uint32 high;

	/* Earlier rows with the key of the first stored one */
	Tuplestorestate *spool;
	TupleTableSlot *values;
	TupleTableSlot *tuple;
	bool spool_has_ended;
	MemoryContext spool_memory;
	CedExecBatch spooled;
} Merging;

static Oid
ordering_of(const MergeJoin *plan, int key)
{
	Oid left;
	Oid right;

	op_input_types(list_nth_node(OpExpr, plan->mergeclauses, key)->opno, &left, &right);
	return get_opfamily_member(plan->mergeFamilies[key], right, right,
							   ced_merge_descends(plan, key) ? BTGreaterStrategyNumber
															 : BTLessStrategyNumber);
}

static Oid
inner_type(const MergeJoin *plan, int key)
{
	return exprType(lsecond(list_nth_node(OpExpr, plan->mergeclauses, key)->args));
}

static bool
merge_is_possible(const Plan *plan)
{
	const MergeJoin *merge = (const MergeJoin *) plan;

	for (int i = 0; i < list_length(merge->mergeclauses); i++)
		if (!OidIsValid(ordering_of(merge, i)) ||
			!ced_can_order(ordering_of(merge, i), inner_type(merge, i)))
			return false;
	return merge->mergeclauses != NIL && ced_join_is_possible(plan, merge->mergeclauses);
}

static List *
merge_expressions(const Plan *plan)
{
	return ced_join_expressions(plan, ((const MergeJoin *) plan)->mergeclauses);
}

/* Of a stored row with an outer one, whose keys are not NULL */
static pg_attribute_always_inline int
compare(Merging *m, uint32 stored, const int64 **outer, int row)
{
	for (int i = 0; i < m->join.nkeys; i++)
	{
		const CedStoredColumn *column = &m->inner_keys[i];
		int order =
			likely(m->is_plain && column->nulls == NULL)
				? (column->words[stored] > outer[i][row]) - (column->words[stored] < outer[i][row])
				: ced_words_compare(&m->join.keys[i], column->words[stored],
									ced_stored_isnull(column, stored), outer[i][row], false);

		if (order != 0)
			return order;
	}
	return 0;
}

static void
end_spool(Merging *m)
{
	if (m->spool != NULL)
		tuplestore_end(m->spool);
	m->spool = NULL;
}

/* Moves the rows of the current key to the spool, but for the last. */
static void
spool_rows(Merging *m)
{
	CedJoin *join = &m->join;
	CedExecBatch batch = {.vectors = join->inner_vectors};

	if (m->spool == NULL)
		m->spool = tuplestore_begin_heap(false, false, work_mem);
	while (m->low + 1 < m->high)
	{
		int count = (int) Min(m->high - 1 - m->low, CED_PAGE_ROWS);

		ced_row_store_read(join->store, NULL, m->low, count, batch.vectors);
		ced_batch_choose_all(&batch, count);
		for (int row = 0; row < count; row++)
		{
			ced_row_to_slot(&join->inner_shape, &batch, row, m->values);
			tuplestore_puttupleslot(m->spool, m->values);
		}
		m->low += count;
	}
}

static void
read_inner(Merging *m)
{
	CedJoin *join = &m->join;
	const CedExecBatch *batch = ced_node_next(join->node.inner);

	/* A join that only tests needs one row of a key. */
	if ((join->type == JOIN_SEMI || join->type == JOIN_ANTI) && m->high > m->low)
		m->low = m->high - 1;
	else if (m->high - m->low > CED_PAGE_ROWS &&
			 ced_row_store_exceeds(join->store, 0, ced_work_mem()))
		spool_rows(m);
	ced_row_store_keep(join->store, NULL, join->store->count - m->low);
	m->high -= m->low;
	m->low = 0;
	if ((m->has_ended = batch == NULL))
		return;
	ced_join_load_inner(join, batch);
	ced_row_store_add(join->store, join->inner_row, &batch->rows);
}

static TupleTableSlot *
next_spooled_tuple(void *arg)
{
	Merging *m = arg;
	MemoryContext caller = MemoryContextSwitchTo(m->join.node.op.context);
	bool found = tuplestore_gettupleslot(m->spool, true, false, m->tuple);

	MemoryContextSwitchTo(caller);
	return found ? m->tuple : NULL;
}

/* The spooled rows, and then the stored ones. */
static const CedExecBatch *
next_partners(CedJoin *join)
{
	Merging *m = (Merging *) join;
	uint32 *next = &join->first[ced_rows_next(&join->chunk, 0)];
	int count = (int) Min(m->high - *next, CED_PAGE_ROWS);
	const CedExecBatch *batch;

	MemoryContextReset(m->spool_memory);
	MemoryContextSwitchTo(m->spool_memory);
	batch = ced_tuples_to_batch(&join->inner_shape, next_spooled_tuple, m, &m->spool_has_ended,
								&m->spooled);
	MemoryContextSwitchTo(join->node.op.context);
	if (batch != NULL || count == 0)
		return batch;
	ced_row_store_read(join->store, NULL, *next, count, m->spooled.vectors);
	*next += count;
	return ced_batch_choose_all(&m->spooled, count);
}

/* Moves "low" and "high" to the outer row's key.  False if that takes more of the inner side. */
static inline bool
find_partners(Merging *m, const int64 **outer, int row)
{
	uint32 count = m->join.store->count;
	int order = 0;

	while (m->low < count && (order = compare(m, m->low, outer, row)) < 0)
	{
		m->low = m->high = Max(m->high, m->low + 1);
		if (unlikely(m->spool != NULL))
			end_spool(m);
	}
	if (m->low < count && order == 0)
		for (m->high = Max(m->high, m->low + 1);
			 m->high < count && compare(m, m->high, outer, row) == 0;)
			m->high++;
	return m->high < count || m->has_ended;
}

static void
merge_match(CedJoin *join)
{
	Merging *m = (Merging *) join;
	const int64 **outer = m->outer_words;
	CedRows known = join->pending;
	int next = ced_rows_next(&join->pending, 0);
	int first = next;

	for (int i = 0; i < join->nkeys; i++)
	{
		outer[i] = ced_words(join->outer_keys[i]);
		ced_rows_intersect(&known, &join->outer_keys[i]->valid);
	}
	for (int end = ced_rows_end(&join->pending); next < end; next++)
	{
		bool is_known = ced_bit_test(known.words, next);

		if (is_known && (!find_partners(m, outer, next) || m->spool != NULL))
			break;
		join->first[next] = m->low;
		join->end[next] = is_known ? m->high : m->low;
	}
	ced_rows_fill(&join->chunk, next);
	ced_rows_intersect(&join->chunk, &join->pending);
	if (next > first)
		return;
	if (m->high == join->store->count && !m->has_ended)
	{
		read_inner(m);
		return;
	}
	tuplestore_rescan(m->spool);
	m->spool_has_ended = false;
	join->first[first] = m->low;
	ced_bit_set(join->chunk.words, first);
	join->stream = next_partners;
}

static void
merge_init(CedNode *node)
{
	Merging *m = (Merging *) node;
	const MergeJoin *plan = (MergeJoin *) node->state->plan;
	TupleDesc desc = ExecGetResultType(node->inner->state);

	ced_join_init(&m->join, plan->mergeclauses, false);
	m->join.match = merge_match;
	m->outer_words = palloc(m->join.nkeys * sizeof(int64 *));
	m->inner_keys = m->join.store->columns + node->inner->shape.count;
	for (int i = 0; i < m->join.nkeys; i++)
		ced_comparison_init_order(&m->join.keys[i], i, inner_type(plan, i), ordering_of(plan, i),
								  plan->mergeCollations[i], plan->mergeNullsFirst[i]);
	m->is_plain = true;
	for (const CedComparison *key = m->join.keys; key < m->join.keys + m->join.nkeys; key++)
		m->is_plain &= !key->carrier.is_datum && !key->is_float && !key->descends;
	desc = CreateTupleDescCopy(desc);
	m->values = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	m->tuple = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	m->spooled.vectors = m->join.inner_vectors;
	m->spool_memory =
		AllocSetContextCreate(CurrentMemoryContext, "ced spooled rows", ALLOCSET_DEFAULT_SIZES);
}

static void
merge_open(CedNode *node)
{
	ced_node_open(node->inner);
}

static void
merge_close(CedNode *node)
{
	end_spool((Merging *) node);
}

const CedNodeKind ced_merge_join_kind = {.name = "Merge Join",
										 .is_possible = merge_is_possible,
										 .expressions = merge_expressions,
										 .size = sizeof(Merging),
										 .init = merge_init,
										 .methods = {.produce = ced_join_produce,
													 .open = merge_open,
													 .close = merge_close,
													 .arrange = ced_join_arrange}};
