/*
 * join.c
 *		Puts outer rows and their partners side by side, in the outer rows' order.
 *
 * If no row has more than one partner, as with a table of devices, the outer batch passes through
 * as it is, and only the inner columns are gathered.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "upper/join.h"

static Node *
operand(List *equalities, int key, int side)
{
	return list_nth(list_nth_node(OpExpr, equalities, key)->args, side);
}

/* To test a semi join's further conditions by batches could cost a thousand times the work. */
bool
ced_join_is_possible(const Plan *plan, List *equalities)
{
	const Join *join = (const Join *) plan;
	bool only_tests = join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI;

	for (int i = 0; i < list_length(equalities); i++)
		if (!ced_can_equate(list_nth_node(OpExpr, equalities, i)->opno,
							exprType(operand(equalities, i, 0)),
							exprType(operand(equalities, i, 1))))
			return false;
	if (only_tests)
		return join->joinqual == NIL && equalities != NIL;
	return join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT ||
		   (IsA(plan, HashJoin) && (join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL));
}

List *
ced_join_expressions(const Plan *plan, List *equalities)
{
	return list_concat_copy(((const Join *) plan)->joinqual, equalities);
}

bool
ced_join_keeps_outer(const CedJoin *join)
{
	return join->type == JOIN_LEFT || join->type == JOIN_FULL || join->type == JOIN_ANTI;
}

bool
ced_join_keeps_inner(const CedJoin *join)
{
	return join->type == JOIN_RIGHT || join->type == JOIN_FULL;
}

void
ced_join_init(CedJoin *join, List *equalities, bool keeps_all)
{
	CedNode *node = &join->node;
	const Join *plan = (Join *) node->state->plan;
	int nouter = node->outer->shape.count;
	int ninner = node->inner->shape.count;
	CedShape stored;

	join->type = plan->jointype;
	join->condition = ced_condition_create(node->program, plan->joinqual);
	join->outer_shape = ced_shape_narrow(node->outer->shape, node->program->used, 0, 0);
	join->inner_shape = ced_shape_narrow(node->inner->shape, node->program->used, nouter, 0);
	join->nkeys = list_length(equalities);
	stored = ced_shape_narrow(node->inner->shape, node->program->used, nouter, join->nkeys);
	if (keeps_all)
		memcpy(stored.columns, node->inner->shape.columns, ninner * sizeof(CedCarrier));
	join->keys = palloc(join->nkeys * sizeof(CedComparison));
	for (int side = 0; side < 2; side++)
	{
		join->programs[side] = ced_program_create(node->state->state);
		join->operands[side] = palloc(join->nkeys * sizeof(CedFormula *));
		for (int i = 0; i < join->nkeys; i++)
			join->operands[side][i] =
				ced_formula_create(join->programs[side], operand(equalities, i, side));
	}
	for (int i = 0; i < join->nkeys; i++)
	{
		const OpExpr *equality = list_nth(equalities, i);

		ced_comparison_init(&join->keys[i], i, exprType(operand(equalities, i, 1)), equality->opno,
							equality->inputcollid);
		if (!keeps_all)
			stored.columns[ninner + i] = join->keys[i].carrier;
	}
	join->store = ced_row_store_create(stored);
	join->outer_keys = palloc(join->nkeys * sizeof(CedVector *));
	join->inner_row = palloc(stored.count * sizeof(CedVector *));
	join->outer_vectors = ced_shape_vectors(&join->outer_shape);
	stored = ced_shape_narrow(node->inner->shape, node->program->used, nouter, join->nkeys);
	join->inner_vectors = ced_shape_vectors(&stored);
	join->batch.vectors = palloc0((nouter + ninner) * sizeof(CedVector *));
}

void
ced_join_load_inner(CedJoin *join, const CedExecBatch *batch)
{
	int ninner = join->inner_shape.count;

	memcpy(join->inner_row, batch->vectors, ninner * sizeof(CedVector *));
	ced_program_bind(join->programs[1], batch);
	for (int i = 0; i < join->nkeys; i++)
		join->inner_row[ninner + i] = ced_formula_values(join->operands[1][i], &batch->rows);
}

static CedExecBatch *
put_together(CedJoin *join, CedVector **outer, CedVector **inner, int nrows)
{
	int nouter = join->outer_shape.count;

	memcpy(join->batch.vectors, outer, nouter * sizeof(CedVector *));
	memcpy(join->batch.vectors + nouter, inner, join->inner_shape.count * sizeof(CedVector *));
	join->batch.nrows = nrows;
	return &join->batch;
}

/* Keeps the pairs that pass the join's further conditions. */
static void
test_pairs(CedJoin *join, CedRows *pairs, const uint32 *partners)
{
	Instrumentation *instrument = join->node.state->instrument;

	if (join->condition != NULL)
	{
		int before = ced_kernels->count(pairs, 0, CED_PAGE_ROWS);

		ced_program_bind(join->node.program, &join->batch);
		ced_condition_apply(join->condition, pairs);
		if (instrument != NULL)
			instrument->nfiltered1 += before - ced_kernels->count(pairs, 0, CED_PAGE_ROWS);
	}
	if (join->inner_matched != NULL && partners != NULL)
		ced_foreach_row(row, pairs)
			join->inner_matched[partners[row]] = true;
}

static inline uint32
partner_at(const CedJoin *join, uint32 place)
{
	return join->places != NULL ? join->places[place] : place;
}

/* Mostly a whole batch is of one series, and so has one partner. */
static void
read_partners(CedJoin *join, const uint32 *partners, int first, int end)
{
	int nrows = join->outer->nrows;
	uint32 differences = 0;

	for (int row = first; row < end; row++)
		differences |= partners[row] ^ partners[first];
	ced_row_store_read(join->store, differences != 0 ? partners : partners + first, 0,
					   differences != 0 ? nrows : 1, join->inner_vectors);
	ced_foreach_column(i, &join->inner_shape) if (differences == 0)
		ced_vector_repeat(join->inner_vectors[i], nrows, join->inner_vectors[i], 0);
}

/* Returns NULL if some row has several partners that count. */
static const CedExecBatch *
join_in_place(CedJoin *join)
{
	bool only_tests = join->type == JOIN_SEMI || join->type == JOIN_ANTI;
	int first = ced_rows_next(&join->chunk, 0);
	int end = join->is_uniform ? first + 1 : ced_rows_end(&join->chunk);
	uint32 partners[CED_PAGE_ROWS];
	CedRows matched = join->chunk;
	CedRows rows = join->chunk;
	uint32 counts = 0;
	uint32 least = 1;

	/* What lies between the chunk's rows is harmless, and makes for simple loops. */
	memset(partners, -1, join->outer->nrows * sizeof(uint32));
	for (int row = first; row < end; row++)
	{
		uint32 count = join->end[row] - join->first[row];

		counts |= count;
		least = Min(least, count);
		partners[row] = count > 0 ? join->first[row] : CED_NO_ROW;
	}
	if (counts > 1 && !only_tests)
		return NULL;
	for (int row = first; (least == 0 || join->places != NULL) && row < end; row++)
		if (partners[row] == CED_NO_ROW)
			ced_bit_clear(matched.words, row);
		else
			partners[row] = partner_at(join, partners[row]);
	if (join->is_uniform && partners[first] == CED_NO_ROW)
		ced_rows_fill(&matched, 0);
	for (int row = end; join->is_uniform && join->inner_matched != NULL && row < CED_PAGE_ROWS;
		 row++)
		partners[row] = partners[first];
	read_partners(join, partners, first, end);
	put_together(join, join->outer->vectors, join->inner_vectors, join->outer->nrows);
	test_pairs(join, &matched, partners);
	ced_rows_fill(&join->chunk, 0);
	if (!ced_join_keeps_outer(join))
		return ced_batch_choose(&join->batch, &matched);
	ced_foreach_column(i, &join->inner_shape)
	{
		ced_rows_intersect(&join->inner_vectors[i]->valid, &matched);
		join->inner_vectors[i]->has_nulls |= memcmp(&rows, &matched, sizeof(CedRows)) != 0;
	}
	if (join->type == JOIN_ANTI)
		ced_rows_subtract(&rows, &matched);
	return ced_batch_choose(&join->batch, &rows);
}

/* In an outer join each row's pairs end with one of NULLs, which counts if no other has. */
static const CedExecBatch *
join_pairs(CedJoin *join)
{
	bool keeps_outer = ced_join_keeps_outer(join);
	uint32 outer_rows[CED_PAGE_ROWS];
	uint32 partners[CED_PAGE_ROWS];
	CedRows pairs;
	int count = 0;

	for (int row = ced_rows_next(&join->chunk, 0); row < CED_PAGE_ROWS;
		 row = ced_rows_next(&join->chunk, row))
	{
		uint32 place = join->first[row] + join->taken;
		uint32 room = Min(join->end[row] - place, (uint32) (CED_PAGE_ROWS - count));

		for (uint32 i = 0; i < room; i++, count++)
		{
			outer_rows[count] = row;
			partners[count] = partner_at(join, place + i);
		}
		join->taken += room;
		if (place + room < join->end[row] || (keeps_outer && count == CED_PAGE_ROWS))
			break;
		if (keeps_outer)
		{
			outer_rows[count] = row;
			partners[count++] = CED_NO_ROW;
		}
		ced_bit_clear(join->chunk.words, row);
		join->taken = 0;
	}
	ced_rows_fill(&pairs, count);
	if (count == 0)
		return ced_batch_choose(&join->batch, &pairs);
	ced_foreach_column(i, &join->outer_shape)
		ced_vector_gather(join->outer->vectors[i], outer_rows, count, join->outer_vectors[i]);
	ced_row_store_read(join->store, partners, 0, count, join->inner_vectors);
	put_together(join, join->outer_vectors, join->inner_vectors, count);
	for (int i = 0; keeps_outer && i < count; i++)
		if (partners[i] == CED_NO_ROW)
			ced_bit_clear(pairs.words, i);
	test_pairs(join, &pairs, partners);
	for (int i = 0; keeps_outer && i < count; i++)
	{
		if (partners[i] == CED_NO_ROW && !join->has_match)
			ced_bit_set(pairs.words, i);
		join->has_match =
			partners[i] != CED_NO_ROW && (join->has_match || ced_bit_test(pairs.words, i));
	}
	return ced_batch_choose(&join->batch, &pairs);
}

/* The inner batches pass through as they are.  NULL after the last. */
static const CedExecBatch *
join_stream(CedJoin *join)
{
	int row = ced_rows_next(&join->chunk, 0);
	const CedExecBatch *inner = join->stream(join);
	CedRows pairs;

	if (inner == NULL)
	{
		join->stream = NULL;
		join->first[row] = join->end[row] = 0;
		if (join->has_match || !ced_join_keeps_outer(join))
			ced_bit_clear(join->chunk.words, row);
		join->has_match = false;
		return NULL;
	}
	ced_foreach_column(i, &join->outer_shape)
		ced_vector_repeat(join->outer_vectors[i], inner->nrows, join->outer->vectors[i], row);
	put_together(join, join->outer_vectors, inner->vectors, inner->nrows);
	pairs = inner->rows;
	test_pairs(join, &pairs, NULL);
	join->has_match |= !ced_rows_empty(&pairs);
	return ced_batch_choose(&join->batch, &pairs);
}

static const CedExecBatch *
unmatched_inner_rows(CedJoin *join)
{
	uint32 rows[CED_PAGE_ROWS];
	int count = 0;

	for (; join->inner_checked < join->store->count && count < CED_PAGE_ROWS; join->inner_checked++)
		if (!join->inner_matched[join->inner_checked])
			rows[count++] = join->inner_checked;
	if (count == 0)
		return NULL;
	ced_foreach_column(i, &join->outer_shape)
		ced_vector_set_constant(join->outer_vectors[i], count, true, 0);
	ced_row_store_read(join->store, rows, 0, count, join->inner_vectors);
	return ced_batch_choose_all(put_together(join, join->outer_vectors, join->inner_vectors, count),
								count);
}

static bool
read_outer(CedJoin *join)
{
	if (join->is_empty || (join->outer = ced_node_next(join->node.outer)) == NULL)
		return false;
	join->pending = join->outer->rows;
	ced_program_bind(join->programs[0], join->outer);
	for (int i = 0; i < join->nkeys; i++)
		join->outer_keys[i] = ced_formula_values(join->operands[0][i], &join->pending);
	return true;
}

const CedExecBatch *
ced_join_produce(CedNode *node)
{
	CedJoin *join = (CedJoin *) node;

	while (!node->is_handed_over)
	{
		const CedExecBatch *batch;

		CHECK_FOR_INTERRUPTS();
		if (join->stream != NULL && (batch = join_stream(join)) != NULL)
			return batch;
		if (!ced_rows_empty(&join->chunk))
		{
			batch = join->taken == 0 ? join_in_place(join) : NULL;
			return batch != NULL ? batch : join_pairs(join);
		}
		if (ced_rows_empty(&join->pending) && !read_outer(join))
			return join->inner_matched != NULL ? unmatched_inner_rows(join) : NULL;
		join->match(join);
		ced_rows_subtract(&join->pending, &join->chunk);
	}
	return NULL;
}

/* An inner column that is a key has the outer one's values. */
int
ced_join_arrange(CedNode *node, CedWish *wishes, int count)
{
	const CedJoin *join = (CedJoin *) node;

	for (CedWish *wish = wishes; join->type == JOIN_INNER && wish < wishes + count; wish++)
		for (int i = 0; i < join->nkeys; i++)
		{
			int outer = ced_formula_column(join->operands[0][i]);
			int inner = ced_formula_column(join->operands[1][i]);

			if (outer >= 0 && inner >= 0 && wish->column == join->outer_shape.count + inner &&
				wish->collation == join->keys[i].collation &&
				node->outer->shape.columns[outer].type == join->keys[i].carrier.type)
				wish->column = outer;
		}
	return ced_join_keeps_inner(join) ? 0 : ced_pass_wishes(node, wishes, count);
}

void
ced_join_narrow(CedNode *node, int column, ScalarArrayOpExpr *test)
{
	if (!ced_join_keeps_inner((CedJoin *) node))
		ced_pass_test(node, column, test);
}
